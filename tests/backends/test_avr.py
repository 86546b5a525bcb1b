"""Generated C where int has 16 bits, double has 32, and flash is an address space of its own."""

import subprocess

import numpy as np
import pytest
from hypothesis import Phase, assume, given, settings
from hypothesis import strategies as st

from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.sampling import select_evenly_spaced
from owc_embed.components.model.comparison import OutputComparator
from owc_embed.cpus import CPUS
from owc_embed.ir import ops
from owc_embed.ir.graph import Tensor
from owc_embed.ir.interpreter import predict
from owc_embed.ir.signature import Input, ObservedRange
from owc_embed.ofdm.integer_model import IntegerTransmitter
from owc_embed.tasks.allocation.c_code import generate_allocator_c
from owc_embed.tasks.allocation.channel.room import Room
from owc_embed.tasks.allocation.channel.sampling import draw_problems
from tests import float_graphs, links
from tests.artifacts import (
    generate_model_artifact,
)
from tests.avr import GNU_C, LARGE_MCU, STRICT, UNO_MCU, AvrSimulator
from tests.backends.test_integer_layers import create_network, create_window
from tests.drawn_layers import (
    KINDS,
    create_integer_rows,
    draw_integer_graph,
    finish_with_dequantize,
    run_integer_subgraph,
    start_with_quantize,
)
from tests.forests import (
    GeneratedForest,
    create_edge_case_rows,
    create_random_tree,
    create_threshold_pool,
    draw_forest,
    make_forest,
    make_tree,
    to_imported,
)
from tests.graph_zoo import GRAPH_ZOO
from tests.graphs import generate_sources
from tests.model_zoo import ZOO
from tests.support import need_tool
from tests.tasks.test_allocation_c import create_untrained_allocator

few_examples = settings(max_examples=max(2, settings().max_examples // 12), phases=[Phase.generate])
cpu_names = st.sampled_from(list(CPUS))
large_avrs = st.sampled_from(["-O2", "-Os", "-flto", "-O1", "-O3"]).map(
    lambda flag: AvrSimulator(LARGE_MCU, (*GNU_C, flag))
)


def assert_same_bits(avr, code, rows):
    results, _, result = avr.predict(code.files, "m", rows)
    expected = code.run_on_host(rows)
    np.testing.assert_array_equal(results.outputs.view(np.uint32), expected.outputs.view(np.uint32))
    np.testing.assert_array_equal(results.labels, expected.labels)
    return result


def create_random_forest(n_trees, n_splits):
    rng = np.random.default_rng(0)
    pools = [create_threshold_pool("normal", rng, 200) for _ in range(4)]
    return make_forest(
        4, [create_random_tree(rng, pools, n_splits, lambda n: rng.normal(size=n)) for _ in range(n_trees)]
    )


def create_float_mlp(*widths):
    rng = np.random.default_rng(0)
    sizes = zip(widths[1:], widths, strict=False)
    return float_graphs.build_chain(
        widths[:1], *(ops.Dense(*float_graphs.create_weights(rng, *size), "relu") for size in sizes)
    )


def test_a_forest_of_10_kb_runs_in_2_kb_of_ram():
    forest = create_random_forest(30, 70)
    result = assert_same_bits(AvrSimulator(), GeneratedForest(forest, "size"), create_edge_case_rows(forest, 100))
    assert result.table_bytes > 10_000
    assert result.static_ram == 0


def test_an_mlp_of_10_kb_runs_in_2_kb_of_ram():
    graph = create_float_mlp(8, 48, 44, 4)
    rows = float_graphs.create_rows(graph)
    results, _, result = AvrSimulator().predict(generate_sources(graph).sources, "net", rows)
    np.testing.assert_allclose(results.outputs, predict(graph, rows), atol=2e-6)
    assert result.table_bytes > 10_000
    assert result.static_ram == 0


@pytest.mark.parametrize("layout", ["speed", "size"])
@pytest.mark.parametrize("model", ["forest_text_labels", "lgbm_categories", "target_log1p"])
def test_trained_forests_are_bit_exact_with_the_host(model, layout):
    code = GeneratedForest(ZOO[model]()[0], layout)
    probes = code.prepared.vectors["rows"]
    rows = [*probes[select_evenly_spaced(len(probes), 100)], *create_edge_case_rows(code.prepared.integer.sums, 50)]
    assert_same_bits(AvrSimulator(), code, rows)


@pytest.mark.parametrize("layout", ["speed", "size"])
@few_examples
@given(forest=draw_forest(), cpu=cpu_names, avr=large_avrs)
def test_drawn_forests(layout, forest, cpu, avr):
    code = GeneratedForest(forest, layout, cpu)
    assume("DBL_MANT_DIG" not in code.files["m.c"])
    assert_same_bits(avr, code, create_edge_case_rows(forest, 150))


def test_the_training_range_is_known():
    column = Input("x", seen=ObservedRange(-1.5, 70_000.0, False))
    code = GeneratedForest(make_forest([column], [make_tree([(0, [1], False, ~0, ~1, 0.5)], [0, 1])]), "size")
    _, in_range, result = AvrSimulator().predict(code.files, "m", [[-1.6], [-1.5], [7e4], [70_001], [np.nan]])
    assert (in_range.tolist(), result.static_ram) == ([0, 1, 1, 0, 0], 0)


@pytest.mark.parametrize(
    ("model", "cpu", "quantize"),
    [
        ("mlp_tanh", "cortex-m4", None),
        ("mlp_text_labels", "cortex-m0plus", None),
        ("mlp_tanh", "cortex-m4", "int16"),
        ("mlp_qam_labels", "rv32imc", "int8"),
        ("logistic_binary", "cortex-m4", None),
        ("svc_qam_labels", "cortex-m4", None),
        ("neighbours_by_distance", "cortex-m0plus", None),
    ],
)
def test_trained_graphs_pass_verification(model, cpu, quantize):
    estimator, x = GRAPH_ZOO[model]()
    export = generate_model_artifact(to_imported(estimator), cpu=cpu, rows=x, quantize=quantize)
    indices = select_evenly_spaced(len(export.vectors["rows"]), 12)
    results, _, _ = AvrSimulator().predict(export.sources, "m", export.vectors["rows"][indices])
    assert OutputComparator(export.metadata, export.vectors, "m.c").compare_outputs(results, indices).rows == 12


@few_examples
@given(graph=float_graphs.draw_graph(), cpu=cpu_names, for_speed=st.booleans(), avr=large_avrs)
def test_drawn_float_graphs(graph, cpu, for_speed, avr):
    assume(max(tensor.size for tensor in graph.tensors) < 700)
    rows = float_graphs.create_rows(graph, 2)
    results, _, _ = avr.predict(generate_sources(graph, cpu, for_speed=for_speed).sources, "net", rows)
    expected = predict(graph, rows)
    np.testing.assert_allclose(results.outputs, expected, rtol=1e-6, atol=3e-6 * np.abs(expected).max(initial=1))


def assert_same_integers(avr, graph, cpu=None, for_speed=True):
    q = create_integer_rows(graph, 3)
    outputs = avr.predict_integers(generate_sources(graph, cpu, for_speed=for_speed).sources, q)
    np.testing.assert_array_equal(outputs, run_integer_subgraph(graph, q))


@pytest.mark.parametrize("for_speed", [True, False])
def test_a_small_int8_cnn(for_speed):
    graph = create_network((6, 5, 2), (5, create_window((3, 3))), (None, create_window((3, 3))), (3, None))
    assert_same_integers(AvrSimulator(), graph, "cortex-m0plus", for_speed)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
@few_examples
@given(data=st.data(), cpu=cpu_names, for_speed=st.booleans(), avr=large_avrs)
def test_drawn_integer_layers(dtype, data, cpu, for_speed, avr):
    kinds = data.draw(st.permutations(KINDS))[:4]
    graph = data.draw(draw_integer_graph(kinds, dtype))
    assume(graph.tensors[-1].size < 1500)
    assert_same_integers(avr, graph, cpu, for_speed)


def test_a_long_unrolled_sum():
    """If avr-gcc 5.4 may reassociate the sum, it spills hundreds of bytes and miscompiles it."""
    assert_same_integers(AvrSimulator(LARGE_MCU, (*GNU_C, "-O2")), create_network((1500,), (5, None)))


def test_a_curve_whose_step_needs_17_bits():
    built = start_with_quantize(Tensor((41,), "int16", 1.0))
    built.add(ops.Unary("tanh"), 1, like=Tensor((), "int16", 2.0**-15))
    assert_same_integers(AvrSimulator(), finish_with_dequantize(built))


TRANSMIT = """
    static tx_state state;
    static uint8_t payload[{count} * TX_PAYLOAD_BYTES];
    static uint16_t dac[{count} * TX_SYMBOL_SAMPLES];
    tx_init(&state);
    tx_preamble(&state, dac);
    write_output(dac, 2 * TX_SYMBOL_SAMPLES);
    for (int call = 0; call < {calls}; call++) {{
        read_input(payload, sizeof payload);
        tx_symbols(&state, payload, dac, {count});
        write_output(dac, sizeof dac);
    }}
"""


def assert_same_codes(avr, config, cpu="cortex-m0plus", speed=True, count=1):
    model = IntegerTransmitter(config)
    preamble = model.preamble()
    payload = links.generate_payloads(model, 0)[-12:]
    body = TRANSMIT.format(count=count, calls=len(payload) // count)
    result = avr.run_program(links.generate_sources(config, cpu, speed).sources, "tx", body, payload)
    np.testing.assert_array_equal(np.frombuffer(result.output, np.uint16), np.append(preamble, model.symbols(payload)))
    return result


@pytest.mark.parametrize("rule", [None, "linear", "forest"])
def test_a_small_transmitter(rule):
    config = links.create_config(fft=64, qam=16, pilots="4-28/8", gains={"1-9": 0.5})
    result = assert_same_codes(AvrSimulator(), links.add_random_rule(config, rule, 3) if rule else config, count=3)
    assert result.static_ram <= 12  # the preamble's bits, which are read as a payload is


@few_examples
@given(
    links.draw_configs(),
    st.sampled_from([None, None, "linear", "forest", "energy"]),
    cpu_names,
    st.booleans(),
    large_avrs,
)
def test_drawn_transmitters(config, rule, cpu, speed, avr):
    assume(config.fft <= 256)
    if rule and config.qam and config.full_scale >= 6:
        config = links.add_random_rule(config, rule, 2)
    assert_same_codes(avr, config, cpu, speed, count=2)


ALLOCATE = """
    static float row[3 * (A_ACCESS_POINTS + 3) + A_ACCESS_POINTS], shares[3 * A_ACCESS_POINTS];
    static a_work work;
    const float *rest = row + 3 * A_ACCESS_POINTS;
    const a_request request = {3, row, rest, rest + 3, rest + 6, rest + 9};
    read_input(row, sizeof row);
    if (a_allocate(&request, 3, shares, &work) == A_OK) write_output(shares, sizeof shares);
"""


@pytest.mark.parametrize("method", ["compact", "cnn", "dual"])
def test_allocators(method):
    allocator = create_untrained_allocator(method)
    room = Room(columns=allocator.access_points, rows=1, count=3, most=(0.3, 1.5))
    problem = draw_problems(room, 1, np.random.default_rng(0)).astype(np.float32)
    result = AvrSimulator(LARGE_MCU).run_program(
        generate_allocator_c(allocator, CodegenOptions("a")), "a", ALLOCATE, problem.to_rows()
    )
    expected = allocator.allocate(problem.astype(float), 3)[0].ravel()
    np.testing.assert_allclose(np.frombuffer(result.output, np.float32), expected, atol=2e-4)
    assert result.static_ram == 0


@pytest.mark.parametrize(
    "flags",
    [("-xc++", "-std=c++11", "-DM_TABLES_IN_RAM"), ("-std=c99", "-DM_TABLES_IN_RAM"), ("-std=gnu11", "-flto")],
    ids=" ".join,
)
def test_other_dialects(flags):
    """The last set of flags is the one that Arduino uses."""
    forest = create_random_forest(3, 20)
    assert_same_bits(
        AvrSimulator(flags=(*STRICT, *flags)), GeneratedForest(forest, "size"), create_edge_case_rows(forest, 20)
    )


@pytest.mark.parametrize("flag", ["-Os", "-flto"])
def test_a_flash_table_is_not_merged_with_an_equal_ram_table(flag):
    graph = float_graphs.build_chain((4,), ops.Gather((3, 0, 2, 1, 1, 3, 0, 2)))
    body = """
        static const uint8_t ram_table[] = {3, 0, 2, 1, 1, 3, 0, 2};
        float x[4], y[8];
        net_work work;
        read_input(x, sizeof x);
        net_predict(x, y, &work);
        for (int i = 0; i < 8; i++) y[i] += 10 * ram_table[i];
        write_output(y, sizeof y);
    """
    result = AvrSimulator(flags=(*GNU_C, flag)).run_program(
        generate_sources(graph).sources, "net", body, np.float32([0, 1, 2, 3])
    )
    assert np.frombuffer(result.output, np.float32).tolist() == [33, 0, 22, 11, 11, 33, 0, 22]


def create_subnormal_forest():
    return make_forest(1, [make_tree([(0, [1], False, ~0, ~1, 0.5)], [0, 1e-38])])


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        (
            lambda: generate_sources(create_float_mlp(2, 2)).sources,
            ["-std=c99"],
            "-std=gnu99. Or define NET_TABLES_IN_RAM",
        ),
        (
            lambda: generate_sources(create_float_mlp(2, 2)).sources,
            ["-xc++"],
            "-std=gnu99. Or define NET_TABLES_IN_RAM",
        ),
        (lambda: generate_sources(create_float_mlp(2, 2)).sources, ["-mmcu=atmega2560"], "past 64 kB"),
        (lambda: generate_sources(create_float_mlp(2, 2), real="double").sources, [], "64-bit double"),
        (lambda: GeneratedForest(create_random_forest(1, 1), "m2cgen").files, [], "64-bit double"),
        (lambda: GeneratedForest(create_subnormal_forest(), "size").files, [], "64-bit double"),
        (lambda: generate_sources(create_float_mlp(127, 64)).sources, [], "weights takes 32768 bytes"),
        (lambda: generate_sources(create_network((128,), (128, None))).sources, [], "weights takes 32768 bytes"),
        (lambda: generate_sources(create_network((130, 130, 1), (1, None))).sources, [], "net_work takes"),
    ],
)
def test_unsupported_builds_fail_with_an_error_directive(tmp_path, files, flags, message):
    for file, text in files().items():
        (tmp_path / file).write_text(text)
    chip = [] if any(flag.startswith("-mmcu") for flag in flags) else [f"-mmcu={UNO_MCU}"]
    command = [need_tool("avr-gcc"), *chip, *flags, "-fsyntax-only", *tmp_path.glob("*.c")]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode
    first_error = next(line for line in result.stderr.splitlines() if "error" in line)
    assert "#error" in first_error
    assert message in first_error

"""The C packet transmitter equals the NumPy one, and is covered by export, verify and the self-test."""

import subprocess

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import owc_embed
from owc_embed.backends.c.options import CodegenOptions
from owc_embed.common.errors import OwcError, VerificationError
from owc_embed.components.transmitter.c_artifact import build_transmitter_artifact
from owc_embed.components.transmitter.packets.checks import ERROR_BUSY, ERROR_TOO_LONG, ERROR_UNSUPPORTED_FEC
from owc_embed.components.transmitter.packets.compiled import CompiledPacketTransmitter
from owc_embed.components.transmitter.verifier import TransmitterVerifier
from owc_embed.cpus import BENCH_CPUS
from owc_embed.ofdm.coding import CODES
from owc_embed.ofdm.link import load_link
from owc_embed.ofdm.packet.format import PacketFormat
from owc_embed.ofdm.packet.transmitter import PacketTransmitter
from tests.avr import LARGE_MCU, AvrSimulator
from tests.c_quality import COMPILERS, WARNING_FLAGS, assert_c_style, run_tool
from tests.firmware.projects import replace_in_file
from tests.links import create_runner

LINK = {"fft": 64, "qam": 16, "count_clipped": True, "packet": {"fec": list(CODES[::-1]), "max_bytes": 300}}
LOADED_LINK = {
    "fft": 128,
    "bits": {"2-20": 7, "21-50": 2},
    "gains": {"2-9": 0.5},
    "dac_bits": 16,
    "packet": {"fec": ["rs-255-239", "conv-2/3"], "max_bytes": 600},
}


def build_artifact(link, goal="speed"):
    options = CodegenOptions("tx", optimization_goal=goal)
    return build_transmitter_artifact(link.transmitter, options, PacketFormat.from_link(link))


def create_packet_runner(link, platform, goal="speed"):
    return create_runner(TransmitterVerifier(build_artifact(link, goal)).transmitter, platform)


def write_symbols(runner, symbol_count):
    return np.concatenate([runner.write_packet_symbol()[1].copy() for _ in range(symbol_count)])


@st.composite
def draw_links(draw):
    fft = draw(st.sampled_from([64, 128, 256, 1024]))
    settings = {"fft": fft, "dac_bits": draw(st.integers(8, 16)), "scrambler_seed": draw(st.integers(1, 2**32 - 1))}
    generator = np.random.default_rng(draw(st.integers(0, 2**16)))
    if draw(st.booleans()):
        settings["bits"] = generator.integers(2, 11, fft // 2 - 1)
        settings["gains"] = generator.uniform(0.3, 1, fft // 2 - 1)
    else:
        settings["qam"] = 2 ** draw(st.integers(2, 10))
        settings["unused"] = f"1-{draw(st.integers(2, 12))}"
    codes = draw(st.permutations(CODES))[: draw(st.sampled_from([5, 2, 1]))]
    return load_link(settings | {"packet": {"fec": codes, "max_bytes": 500}})


@pytest.mark.parametrize("platform", ["host", "portable", *(cpu.name for cpu in BENCH_CPUS)])
@settings(max_examples=settings().max_examples // 12, phases=[Phase.generate])  # shrinking would compile for minutes
@given(link=draw_links(), goal=st.sampled_from(["speed", "size"]), seed=st.integers(0, 2**16))
def test_packets_equal_the_integer_model(platform, link, goal, seed):
    runner = create_packet_runner(link, platform, goal)
    model = PacketTransmitter(link)
    generator = np.random.default_rng(seed)
    orders = model.format.list_qam_orders()
    for index, byte_count in enumerate([0, 1, 235, 236, 474, *generator.integers(0, 120, 5)]):
        code = link.packet.fec[(index + seed) % len(link.packet.fec)]
        order = orders[generator.integers(len(orders))]
        payload = generator.integers(0, 256, byte_count, np.uint8)
        assert runner.set_fec(CODES.index(code)) == 0
        assert not order or runner.set_qam(order)
        expected = np.append(model.transmit(payload.tobytes(), code, order), model.generate_idle_symbols(1))
        np.testing.assert_array_equal(write_symbols(runner, runner.start_packet(payload) + 1), expected)


def test_other_calls_do_not_disturb_a_packet():
    link = load_link(LINK | {"packet": {"fec": ["conv-3/4", "none"], "max_bytes": 50}})
    runner = create_packet_runner(link, "host")
    payload = np.arange(50, dtype=np.uint8)
    assert runner.start_packet(np.zeros(51, np.uint8)) == ERROR_TOO_LONG
    symbols = []
    for _ in range(runner.start_packet(payload)):
        assert runner.start_packet(payload) == ERROR_BUSY
        assert [runner.set_fec(code) for code in (0, 1, 256)] == [0, ERROR_UNSUPPORTED_FEC, ERROR_UNSUPPORTED_FEC]
        runner.generate_symbols(np.zeros((1, runner.set_qam(64)), np.uint8))
        symbols.append(write_symbols(runner, 1))
    model = PacketTransmitter(link)
    np.testing.assert_array_equal(np.concatenate(symbols), model.transmit(payload.tobytes()))
    expected = model.transmit(payload.tobytes(), "none", 64)
    np.testing.assert_array_equal(write_symbols(runner, runner.start_packet(payload)), expected)

    for model.modulator.bias in (0, 2.5, link.transmitter.full_scale):
        runner.set_bias(model.modulator.plan.quantize_bias(model.modulator.bias))
        np.testing.assert_array_equal(write_symbols(runner, 1), model.generate_idle_symbols(1))


def test_the_compiled_transmitter_has_the_interface_of_the_model():
    link = load_link(LINK)
    compiled = CompiledPacketTransmitter(link)
    model = PacketTransmitter(link)
    for arguments in [(b"abc", "none", 4), (b"",), (bytes(300),)]:
        np.testing.assert_array_equal(compiled.transmit(*arguments), model.transmit(*arguments))
    np.testing.assert_array_equal(compiled.generate_idle_symbols(2), model.generate_idle_symbols(2))
    with pytest.raises(OwcError, match="max_bytes is 300"):
        compiled.transmit(bytes(301))


@pytest.mark.parametrize("link", [LINK, LOADED_LINK])
def test_verify_and_the_self_test_detect_a_wrong_encoder(link, tmp_path, quick_checks):
    def run_self_test():
        flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover", "-DTX_SELF_TEST_MAIN"]
        run_tool(tmp_path, "gcc", *flags, "tx.c", "tx_self_test.c", "-o", "self_test")
        process = subprocess.run([tmp_path / "self_test"], capture_output=True, text=True)
        assert not process.stderr
        return process.returncode

    owc_embed.export(link, tmp_path, "tx")
    assert run_self_test() == 0
    replace_in_file(tmp_path / "tx.c", "TX_RS_DATA_BYTES 239u", "TX_RS_DATA_BYTES 238u")
    assert run_self_test() == link["packet"]["fec"].index("rs-255-239") + 1
    with pytest.raises(VerificationError, match="test packet"):
        owc_embed.verify(tmp_path)


@pytest.mark.parametrize("link", [LINK, LOADED_LINK, *(LINK | {"packet": {"fec": code}} for code in CODES[:3])])
def test_the_c_compiles_without_warnings(link, tmp_path):
    sources = build_artifact(load_link(link)).sources
    assert_c_style(sources)
    for name, text in sources.items():
        (tmp_path / name).write_text(text)
    for command in COMPILERS if link is LINK else COMPILERS[1:2]:
        run_tool(tmp_path, *command, *WARNING_FLAGS, "-ffreestanding", "-fsyntax-only", "tx.c")


def test_verilog_rejects_a_link_with_packets(tmp_path):
    with pytest.raises(OwcError, match=r"\[packet\]"):
        owc_embed.export(LINK, tmp_path, target="verilog")
    assert not list(tmp_path.iterdir())


def test_packets_on_an_avr():
    link = load_link(LINK)
    payload = np.random.default_rng(0).integers(0, 256, 240, np.uint8)
    body = """
        static tx_state state;
        static uint8_t payload[240];
        static uint16_t dac[TX_SYMBOL_SAMPLES];
        read_input(payload, sizeof payload);
        tx_init(&state);
        tx_set_qam(&state, 1024);
        for (uint32_t fec = 0; tx_set_fec(&state, fec) == 0; fec++) {
            tx_start_packet(&state, payload, fec == TX_FEC_RS_255_239 ? 240 : 30);
            while (tx_write_packet_symbol(&state, dac)) write_output(dac, sizeof dac);
        }"""
    result = AvrSimulator(LARGE_MCU).run_program(build_artifact(link).sources, "tx", body, payload)
    model = PacketTransmitter(link)
    packets = [model.transmit(payload[: 240 if code == "rs-255-239" else 30].tobytes(), code, 1024) for code in CODES]
    np.testing.assert_array_equal(np.frombuffer(result.output, np.uint16), np.concatenate(packets))

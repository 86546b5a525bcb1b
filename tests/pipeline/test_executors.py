import numpy as np
import pytest

from owc_embed.cpus import find_cpu
from owc_embed.toolchain.compilers import cross_compiler, find_host_compiler
from owc_embed.toolchain.executor import Program
from owc_embed.toolchain.executor_host import HostExecutor
from owc_embed.toolchain.executors import create_executor

SOURCE = """
#include <stdint.h>
int32_t negate(int16_t *values, uint32_t count)
{
    int32_t sum = 0;
    for (uint32_t i = 0; i < count; i++) {
        values[i] = (int16_t)-values[i];
        sum += values[i];
    }
    return sum;
}
"""
PROGRAM = Program({"negate.c": SOURCE}, "int32_t negate(void *values, uint32_t count);", ("negate",))


def load_program(name):
    if name == "host":
        return HostExecutor(PROGRAM, find_host_compiler())
    return create_executor(PROGRAM, find_cpu(name), cross_compiler(find_cpu(name)))


@pytest.mark.parametrize("name", ["host", "cortex-m0plus", "rv32imc", "cortex-m55"])
def test_executors_share_one_calling_interface(name):
    executor = load_program(name)
    buffer = executor.allocate_buffer(np.int16([[1, 2], [3, 4]]), misalignment=2)
    executor.write_buffer(buffer, np.int16([[10, 20]]))
    assert executor.call_function("negate", buffer.pointer, 4) == -37
    assert executor.read_buffer(buffer).tolist() == [[-10, -20], [-3, -4]]
    measurement = executor.measure_call("negate", buffer.pointer, 4)
    assert (measurement.seconds if name == "host" else measurement.instructions) > 0


def test_host_buffers_share_the_memory_of_their_arrays():
    executor = load_program("host")
    values = np.int16([1, 2])
    executor.call_function("negate", executor.allocate_buffer(values).pointer, 2)
    assert values.tolist() == [-1, -2]

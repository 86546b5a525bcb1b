"""Runs generated C on an 8-bit AVR, whose int and pointers have 16 bits, under avr-gcc and simavr."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from owc_embed.backends.c.text import format_integer_array
from owc_embed.components.model.comparison import Predictions
from tests.c_quality import WARNING_FLAGS, run_tool
from tests.support import need_tool

UNO_MCU = "atmega328p"  # 32 kB of flash and 2 kB of RAM
LARGE_MCU = "atmega1284p"  # 128 kB and 16 kB
STRICT = ("-Os", *WARNING_FLAGS)
GNU_C = ("-std=gnu99", *STRICT, "-Waddr-space-convert")  # reports a RAM pointer to a flash table

_MAIN = """
#include <avr/interrupt.h>
#include <avr/pgmspace.h>
#include <avr/sleep.h>
#include <string.h>
#include "{name}.h"

extern uint8_t __heap_start;
static const uint8_t input_data[] PROGMEM = {{
{input_data}
}};

static void read_input(void *to, uint16_t size)
{{
    static uint16_t read_offset;
    memcpy_P(to, input_data + read_offset, size);
    read_offset += size;
}}

static void write_character(char c)
{{
    loop_until_bit_is_set(UCSR0A, UDRE0);
    UDR0 = c;
}}

static void write_output(const void *from, uint16_t size)
{{
    for (const uint8_t *byte = from; size--; byte++) {{
        write_character('A' + (*byte >> 4)), write_character('A' + (*byte & 15));
        if (size % 64 == 0) write_character('\\n');
    }}
}}

int main(void)
{{
    uint8_t *unused = &__heap_start;
    UCSR0B = _BV(TXEN0);
    memset(unused, 0xA5, SP - 16 - (uint16_t)unused);
    {body}
    while (*unused == 0xA5) unused++;
    const uint16_t unused_bytes = unused - &__heap_start;
    write_output(&unused_bytes, 2);
    cli();
    sleep_mode(); /* which ends the simulation */
}}
"""
_MODEL = """
    static float x[{NAME}_N_INPUTS], y[{NAME}_N_OUTPUTS];
    static {name}_work work;
    typedef char same_size[sizeof work == {NAME}_WORK_BYTES ? 1 : -1];
    for (int row = 0; row < {count}; row++) {{
        int32_t label = 0, in_range = 0;
        read_input(x, sizeof x);
        memset(&work, 0xA5, sizeof work);
#ifdef {NAME}_NO_LABEL
        label = {name}_classify(x, &work);
#endif
#if {has_ranges}
        in_range = {name}_in_range(x);
#endif
        {name}_predict(x, y, &work);
        write_output(y, sizeof y), write_output(&label, 4), write_output(&in_range, 4);
    }}
"""
_INTEGERS = """
    static {type}_t x[NET_N_{TYPE}_INPUTS], y[NET_N_{TYPE}_OUTPUTS];
    static net_work work;
    for (int row = 0; row < {count}; row++) {{
        read_input(x, sizeof x);
        memset(&work, 0xA5, sizeof work);
        net_predict_{type}(x, y, &work);
        write_output(y, sizeof y);
    }}
"""


@dataclass(frozen=True)
class AvrRun:
    output: bytes
    table_bytes: int  # that the export keeps in flash
    static_ram: int  # of the export itself


@dataclass(frozen=True)
class AvrSimulator:
    mcu: str = UNO_MCU
    flags: tuple[str, ...] = GNU_C

    def run_program(self, files, name, body, input_data):
        """Runs the C statements `body`, which get `input_data` from read_input() and call write_output()."""
        main = _MAIN.format(
            name=name, body=body, input_data=format_integer_array(np.frombuffer(input_data.tobytes(), np.uint8))
        )
        with tempfile.TemporaryDirectory() as directory:
            for file, text in {**files, "main.c": main}.items():
                Path(directory, file).write_text(text, encoding="utf-8")
            low_flash_define = f"-D{name.upper()}_TABLES_IN_LOW_FLASH"
            run_tool(directory, "avr-gcc", f"-mmcu={self.mcu}", *self.flags, low_flash_define, "-c", f"{name}.c")
            lto_flags = {"-flto"} & set(self.flags)
            run_tool(
                directory, "avr-gcc", f"-mmcu={self.mcu}", "-std=gnu99", "-Os", *lto_flags, "main.c", f"{name}.o", "-lm"
            )
            sections = re.findall(
                r"^\.(\w+)\S* +(\d+)", run_tool(directory, "avr-size", "-A", f"{name}.o"), re.MULTILINE
            )
            command = [need_tool("simavr"), "-m", self.mcu, "-f", "16000000", "a.out"]
            process = subprocess.run(command, cwd=directory, capture_output=True, text=True, timeout=120, check=True)
        letters = "".join(re.findall(r"([A-P]+)\.+$", process.stderr, re.MULTILINE))
        output = bytes.fromhex(letters.translate(str.maketrans("ABCDEFGHIJKLMNOP", "0123456789abcdef")))
        assert int.from_bytes(output[-2:], "little") > 0, "the stack overflowed into static data"
        flash, ram = (
            sum(int(size) for section, size in sections if section in kinds)
            for kinds in (("progmem", "progmemx"), ("data", "rodata", "bss"))
        )
        return AvrRun(output[:-2], flash, ram)

    def predict(self, files, name, rows):
        """Returns the results, the value of NAME_in_range for each of `rows`, and the AvrRun."""
        has_ranges = int(f"int {name}_in_range(" in files[f"{name}.h"])
        body = _MODEL.format(name=name, NAME=name.upper(), count=len(rows), has_ranges=has_ranges)
        avr_run = self.run_program(files, name, body, np.asarray(rows, np.float32))
        words = np.frombuffer(avr_run.output, np.int32).reshape(len(rows), -1)
        return Predictions(words[:, :-2].copy().view(np.float32), words[:, -2]), words[:, -1], avr_run

    def predict_integers(self, files, q):
        body = _INTEGERS.format(type=q.dtype.name, TYPE=q.dtype.name.upper(), count=len(q))
        return np.frombuffer(self.run_program(files, "net", body, q).output, q.dtype).reshape(len(q), -1)

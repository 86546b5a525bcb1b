"""Strict compiles and style checks of generated C."""

import re
import subprocess

from owc_embed.cpus import find_cpu
from tests.support import need_tool

MAX_LINE_LENGTH = 120
_COMMENT_OR_STRING = re.compile(r'/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"', re.DOTALL)
WARNING_FLAGS = [
    "-pedantic",
    "-Wall",
    "-Wextra",
    "-Wconversion",
    "-Wshadow",
    "-Wdouble-promotion",
    "-Wundef",
    "-Werror",
]
M4_FLAGS, M0_FLAGS, RV32_FLAGS = (
    find_cpu(cpu).get_compiler_flags("gcc") for cpu in ("cortex-m4", "cortex-m0plus", "rv32imc")
)
COMPILERS = [
    ("gcc", "-std=c99"),
    ("clang", "-std=c99"),
    ("g++", "-std=c++11"),
    ("clang", "-xc++", "-std=c++17", *find_cpu("cortex-m4").get_compiler_flags("clang")),
    ("arm-none-eabi-gcc", "-std=c99", *M4_FLAGS),
    ("arm-none-eabi-gcc", "-xc++", *M4_FLAGS),
    ("arm-none-eabi-gcc", "-std=c99", *M0_FLAGS),
    ("riscv64-unknown-elf-gcc", "-std=c99", *RV32_FLAGS),
]


def run_tool(directory, tool, *arguments):
    process = subprocess.run([need_tool(tool), *arguments], cwd=directory, capture_output=True, text=True)
    assert (process.returncode, process.stderr[:3000]) == (0, "")
    return process.stdout


def _find_unbraced_statements(code):
    """Yields each `if`, `for`, `while`, `else` or `do` in `code` whose body is not a block."""
    code = re.sub(r"^[ \t]*#[ \t]*(?:if|elif|else)\b.*", "", code, flags=re.MULTILINE)
    yield from re.findall(r"\b(?:else|do)\b(?!\s*(?:\{|if\b)).*", code)
    for keyword in re.finditer(r"(\}\s*)?\b(if|for|while)\s*\(", code):
        end = keyword.end()
        depth = 1
        while depth:
            depth += (code[end] == "(") - (code[end] == ")")
            end += 1
        next_character = re.compile(r"\S").search(code, end)[0]
        ends_do_loop = keyword[1] and keyword[2] == "while" and next_character == ";"
        if next_character != "{" and not ends_do_loop:
            yield code[keyword.start() : end]


def _find_bare_macro_parameters(code):
    """Yields each macro in `code` that uses a parameter as an operand without parentheses."""
    for macro, parameters, body in re.findall(r"^[ \t]*#[ \t]*define (\w+)\((.*?)\)(.*)", code, re.MULTILINE):
        for parameter in re.findall(r"\w+", parameters):
            delimited = rf"(?<=[(\[,])\s*{parameter}\s*(?=[)\],])"
            not_an_expression = (
                rf'#\s*{parameter}\b|\b{parameter}\s*##|goto {parameter}\b|^ {parameter}:|"\s*{parameter}\b'
            )
            if re.search(rf"\b{parameter}\b", re.sub(f"{delimited}|{not_an_expression}", "", body)):
                yield f"{macro}: {parameter}"


def _find_predefined_macro_tests(code):
    """Yields each conditional directive in `code`, outside arch/features.h.j2, that tests a predefined macro."""
    code = re.sub(r"#ifndef \w+_OWC_FEATURES.*?_requires_twos_complement", "", code, flags=re.DOTALL)
    yield from re.findall(r"^[ \t]*#[ \t]*(?:if|elif).*\b_(?!_cplusplus)[_A-Z].*", code, re.MULTILINE)


def find_style_violations(source):
    """Returns the violations of the style rules for generated C in the text `source`."""
    spliced = source.replace("\\\n", "")
    code = _COMMENT_OR_STRING.sub(lambda match: '""' if match[0].startswith('"') else " ", spliced)
    return [
        *(f"line too long: {line}" for line in source.splitlines() if len(line) > MAX_LINE_LENGTH),
        *(f"no braces: {statement}" for statement in _find_unbraced_statements(code)),
        *(f"bare macro parameter: {use}" for use in _find_bare_macro_parameters(code)),
        *(f"predefined macro: {directive}" for directive in _find_predefined_macro_tests(code)),
    ]


def assert_c_style(files):
    """Checks line length, braces, macro parameters and feature tests in `files`, a mapping from name to C text."""
    assert [f"{name}: {violation}" for name, text in files.items() for violation in find_style_violations(text)] == []

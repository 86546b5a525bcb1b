"""The output directory of a C export: its layout, and which of its files may be written."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from owc_embed.common.errors import OwcError, format_option
from owc_embed.common.files import FileFormat, check_destinations, read_file
from owc_embed.pipeline.artifact import (
    ARDUINO_SOURCES,
    Artifact,
    check_export_destination,
    is_arduino_library,
    list_c_exports,
    save_artifact,
)
from owc_embed.pipeline.packaging import packages
from owc_embed.pipeline.packaging.boards import Board, render_board_files
from owc_embed.pipeline.results import WrittenFiles
from owc_embed.pipeline.self_test import SUFFIX, get_self_test_file_names

# They contain the name of the first export, so a difference does not mean that the user changed them.
_NAME_DEPENDENT_STARTERS = ("library.properties", "zephyr/module.yml")


@dataclass(frozen=True)
class Project:
    """A directory that is already a package stays one, so that it never holds two versions of an export."""

    directory: Path
    name: str
    package: str | None = None
    board: Board | None = None
    force: bool = False

    @property
    def _is_arduino(self) -> bool:
        return self.package == "arduino" or is_arduino_library(self.directory)

    @property
    def _is_zephyr(self) -> bool:
        return self.package == "zephyr" or any(self.directory.glob(packages.ZEPHYR_OPTIONS.format(name="*")))

    @property
    def _is_esp_idf(self) -> bool:
        return self.package == "esp-idf" or self._registers_component

    @property
    def _registers_component(self) -> bool:
        return b"idf_component_register" in _read_text_file(self.directory / packages.CMAKE_LISTS)

    @property
    def _replaces_cmake_lists(self) -> bool:
        """ESP-IDF reads only CMakeLists.txt, so the plain one must be replaced."""
        exists = os.path.lexists(self.directory / packages.CMAKE_LISTS)
        return self.package == "esp-idf" and exists and not self._registers_component

    @property
    def _source_prefix(self) -> str:
        return f"{ARDUINO_SOURCES}/" * self._is_arduino

    @property
    def _source_directory(self) -> Path:
        return self.directory / ARDUINO_SOURCES if self._is_arduino else self.directory

    def check_destinations(self) -> None:
        """Raises OwcError if `save` would fail, so that no time is spent on generating the export."""
        name = self.name
        if SUFFIX in name.lower():
            raise OwcError(
                f"The name {name!r} could clash with another export's self-test. "
                f"Choose another {format_option('name')}."
            )
        check_export_destination(self._source_directory, name, force=self.force)
        paths = [
            self._source_directory / file
            for file in (*get_self_test_file_names(name), packages.TARGETS.format(name=name))
        ]
        if self._is_zephyr:
            paths.append(self.directory / packages.ZEPHYR_OPTIONS.format(name=name))
        check_destinations(paths, FileFormat.SOURCE, self.force)
        cmake_lists = self.directory / packages.CMAKE_LISTS
        if self._replaces_cmake_lists and not packages.is_plain_cmake_lists(
            _read_text_file(cmake_lists), self._source_prefix
        ):
            raise OwcError(
                f"{cmake_lists} does not register an ESP-IDF component, and owc-embed did not write its current "
                "content. Move or delete it, or choose another directory."
            )
        if self._is_arduino and (misplaced := list_c_exports(self.directory)):
            raise OwcError(
                f"{self.directory} holds {misplaced[0]}.c, but an Arduino library keeps its C in {ARDUINO_SOURCES}. "
                "Choose another directory."
            )
        for other in list_c_exports(self._source_directory):
            if other != name and other.lower() == name.lower():
                raise OwcError(
                    f"{self.directory} holds {other}, whose macros would clash with {name}'s. Choose another name."
                )

    def save(self, artifact: Artifact[Any], self_test: dict[str, str]) -> WrittenFiles:
        """Writes all files atomically. The only starter file that it replaces is an unedited, plain CMakeLists.txt."""
        replaces_cmake_lists = self._replaces_cmake_lists
        if replaces_cmake_lists:  # `write_files` must be forced to replace it, which disables its own checks
            self.check_destinations()
        files = self.render_files(artifact)
        texts = {self._source_directory / file: text for file, text in self_test.items()}
        texts |= {self.directory / file: text for file, text in files.generated.items()}
        changed_starters = []
        for file, text in files.starters.items():
            path = self.directory / file
            if not os.path.lexists(path) or (replaces_cmake_lists and file == packages.CMAKE_LISTS):
                texts[path] = text
            elif file not in _NAME_DEPENDENT_STARTERS and _read_text_file(path) != text.encode():
                changed_starters.append(str(path))
        paths = save_artifact(artifact, self._source_directory, texts, self.force or replaces_cmake_lists)
        return WrittenFiles(
            files=[str(path) for path in paths],
            kept=changed_starters,
            cmake=str(self._source_directory / packages.TARGETS.format(name=self.name)),
            firmware=str(self.directory / self.board.name) if self.board else None,
        )

    def render_files(self, artifact: Artifact[Any]) -> packages.BuildFiles:
        needs_libm = "<math.h>" in artifact.sources[f"{self.name}.c"]
        target = packages.BuildTarget(self.name, artifact.kind, artifact.metadata, needs_libm, self._source_prefix)
        files = packages.render_cmake_files(target)
        if self._is_arduino:
            files |= packages.render_arduino_files(target)
        if self._is_zephyr:
            files |= packages.render_zephyr_files(target)
        if self._is_esp_idf:
            files |= packages.render_esp_idf_files(target)
        if self.package == "pico-sdk":
            files |= packages.render_pico_sdk_files(target)
        if board := self.board:
            files |= render_board_files(target, board, board.cpu.get_compiler_flags("gcc"))
        return files


def _read_text_file(path: Path) -> bytes:
    """Returns the content of `path` with LF line ends, or no bytes if it is not a file."""
    return read_file(path).replace(b"\r\n", b"\n") if path.is_file() else b""

"""Build files for CMake, Arduino, Zephyr, ESP-IDF and the Pico SDK.

An export rewrites its generated files. Starter files are written once and then belong to the user, so none of them
lists the exports: they find them by file name suffix.
"""

import hashlib
from dataclasses import dataclass, field

from owc_embed.backends.templates import render_template
from owc_embed.pipeline.metadata import ComponentMetadata

ZEPHYR_OPTIONS = "zephyr/{name}.owc.kconfig"
TARGETS = "{name}.owc.cmake"
CMAKE_LISTS = "CMakeLists.txt"

# SHA-256 of the plain CMakeLists.txt of earlier releases, without and with src/. Add two when its template changes.
_RELEASED_CMAKE_DIGESTS = (
    "bab718b2e1ceb4b6e4b4c9935856d01cd00857a6e1c44c507a95ceb8d1815b0c",
    "dd8dee9bf57c71075996f18e8dd746eebdd7f48fe57f924514644b97bce53cfe",
)


@dataclass(frozen=True)
class BuildTarget:
    """The properties of an export that build files depend on."""

    name: str
    kind: str
    metadata: ComponentMetadata
    needs_libm: bool
    sources: str  # the path prefix of NAME.c in the output directory: "" or "src/"

    def render(self, template: str, **values: object) -> str:
        return render_template(
            template,
            self.name,
            kind=self.kind,
            metadata=self.metadata,
            needs_libm=self.needs_libm,
            sources=self.sources,
            **values,
        )


@dataclass(frozen=True)
class BuildFiles:
    """File contents by path, relative to the output directory."""

    starters: dict[str, str]
    generated: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: BuildFiles) -> BuildFiles:
        return BuildFiles(self.starters | other.starters, self.generated | other.generated)


def render_cmake_files(target: BuildTarget) -> BuildFiles:
    return BuildFiles(
        {CMAKE_LISTS: _render_plain_cmake_lists(target.sources)},
        {target.sources + TARGETS.format(name=target.name): target.render("package/cmake/target.cmake.j2")},
    )


def render_arduino_files(target: BuildTarget) -> BuildFiles:
    sketch = f"{target.name}_example"
    return BuildFiles(
        {
            "library.properties": target.render("package/arduino/library.properties.j2"),
            f"examples/{sketch}/{sketch}.ino": target.render("package/arduino/example.ino.j2"),
        }
    )


def render_zephyr_files(target: BuildTarget) -> BuildFiles:
    templates = ("module.yml.j2", "Kconfig", "CMakeLists.txt.j2")
    return BuildFiles(
        {f"zephyr/{file.removesuffix('.j2')}": target.render(f"package/zephyr/{file}") for file in templates},
        {ZEPHYR_OPTIONS.format(name=target.name): target.render("package/zephyr/options.kconfig.j2")},
    )


def render_esp_idf_files(target: BuildTarget) -> BuildFiles:
    return BuildFiles({CMAKE_LISTS: target.render("package/esp-idf/CMakeLists.txt.j2")})


def render_pico_sdk_files(target: BuildTarget) -> BuildFiles:
    """The directory is not called pico-sdk, which is the conventional name of the SDK's own submodule."""
    templates = ("CMakeLists.txt.j2", "main.c")
    return BuildFiles(
        {f"pico/{file.removesuffix('.j2')}": target.render(f"package/pico-sdk/{file}") for file in templates}
    )


def is_plain_cmake_lists(content: bytes, sources: str) -> bool:
    """Tests whether `content` is an unedited CMakeLists.txt of `render_cmake_files`, from any release."""
    is_current = content == _render_plain_cmake_lists(sources).encode()
    return is_current or hashlib.sha256(content).hexdigest() in _RELEASED_CMAKE_DIGESTS


def _render_plain_cmake_lists(sources: str) -> str:
    return render_template("package/cmake/CMakeLists.txt.j2", "", sources=sources)

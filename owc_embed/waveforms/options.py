"""The options that describe a capture."""

from typing import Literal

from pydantic import Field

from owc_embed.common.schema import Integer, Number, Schema


class CaptureOptions(Schema):
    sample_rate: Number | None = Field(None, gt=0, le=1e13)
    column: str | Integer | None = Field(None, description="a signal's name or number")
    encoding: str = "utf-8-sig"
    decimal: Literal[".", ","] | None = None

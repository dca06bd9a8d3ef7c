"""A model's stored form: its tensors in safetensors, and the rest on a card in JSON."""

import hashlib
import json
from collections.abc import Mapping
from typing import ClassVar, Protocol, Self, TypeVar

import safetensors.torch
import torch
from pydantic import BaseModel

from shipcast.errors import ModelError, NewerModelError, first_line

WEIGHTS, CARD = "model.safetensors", "model.json"
# Rows of model, split, metric and value.
Metric = tuple[str, str, str, float]
Files = dict[str, bytes]
Tensors = Mapping[str, torch.Tensor]


class BaseCard(BaseModel):
    # Each kind of model gives its current format as the default.
    format_version: int
    metrics: list[Metric] = []
    weights_sha256: str = ""


class StoredModel(Protocol):
    KIND: ClassVar[str]

    @property
    def card(self) -> BaseCard: ...

    def to_files(self) -> Files: ...

    @classmethod
    def from_files(cls, files: Files, where: str) -> Self: ...


C = TypeVar("C", bound=BaseCard)


def pack(card: BaseCard, parts: Mapping[str, Tensors]) -> Files:
    tensors = {f"{name}.{key}": tensor.cpu().clone() for name, part in parts.items() for key, tensor in part.items()}
    weights = safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})
    card = card.model_copy(update={"weights_sha256": hashlib.sha256(weights).hexdigest()})
    return {WEIGHTS: weights, CARD: card.model_dump_json(indent=1).encode()}


def read_format_version(files: Files) -> int:
    return json.loads(files[CARD])["format_version"]


def unpack(kind: type[C], files: Files, where: str) -> tuple[C, dict[str, dict[str, torch.Tensor]]]:
    try:
        if (version := read_format_version(files)) > kind.model_fields["format_version"].default:
            raise NewerModelError(f"The model in {where} has format {version}, newer than this Shipcast: upgrade.")
        card = kind.model_validate_json(files[CARD])
        if hashlib.sha256(files[WEIGHTS]).hexdigest() != card.weights_sha256:
            raise ValueError(f"{WEIGHTS} does not match its checksum")
    except (ValueError, KeyError, TypeError) as error:
        raise ModelError(
            f"The model in {where} is damaged ({first_line(error)}): train again, or roll back."
        ) from error
    parts: dict[str, dict[str, torch.Tensor]] = {}
    for name, tensor in safetensors.torch.load(files[WEIGHTS]).items():
        part, _, key = name.partition(".")
        parts.setdefault(part, {})[key] = tensor
    return card, parts

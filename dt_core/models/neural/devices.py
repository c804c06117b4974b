"""Chooses where a network trains."""

import os
from dataclasses import dataclass
from importlib import import_module

import keras

from dt_core.errors import InputError, counted

if keras.backend.backend() not in ("tensorflow", "jax"):
    raise InputError(f'networks need Keras on tensorflow or jax, but KERAS_BACKEND is "{keras.backend.backend()}".')
engines = import_module(f"dt_core.models.neural.{keras.backend.backend()}_engine")


@dataclass(frozen=True)
class Device:
    """Looked for only when needed, since a cluster's workers may have GPUs that this machine lacks."""

    asked: str  # auto, cpu, gpu or gpu:<number>

    @property
    def gpu(self) -> int | None:
        kind, _, number = self.asked.lower().partition(":")
        if kind == "cpu" or (kind == "auto" and not engines.count_gpus()):
            return None
        if int(number or 0) >= engines.count_gpus():
            raise InputError(
                f'analysis.backend_options.device is "{self.asked}", but {keras.backend.backend()} finds '
                f'{counted(engines.count_gpus(), "GPU")}. Use "auto", or see docs/networks.md to set one up.'
            )
        return int(number or 0)

    @property
    def keras_name(self) -> str:
        return "cpu:0" if self.gpu is None else f"gpu:{self.gpu}"

    def __str__(self) -> str:
        return f"{'CPU' if self.gpu is None else f'GPU {engines.gpu_name(self.gpu)}'} ({keras.backend.backend()})"

    def candidates(self) -> list[str]:
        """The GPUs that fits may be spread over, as CUDA_VISIBLE_DEVICES names them."""
        if self.gpu is None:
            return []
        named, count = os.environ.get("CUDA_VISIBLE_DEVICES"), engines.count_gpus()
        visible = (named.split(",") if named else [str(number) for number in range(count)])[:count]
        return [visible[self.gpu]] if ":" in self.asked else visible

    def room_for_data(self) -> float:
        """In bytes. The rest is for the weights, the activations and a second copy while data is replaced."""
        return float("inf") if self.gpu is None else engines.gpu_memory(self.gpu) / 4

"""A class-conditional GAN (Mirza & Osindero 2014), as one layer whose output is both players' loss."""

from typing import Any

import keras
from keras import ops

_HIDDEN, _BLUR = 64, 0.2  # the second is noise on all that the discriminator sees, which steadies the game


class Adversaries(keras.layers.Layer):
    """It is given each real sample, standardised within its class, beside that class as one-hot columns.

    The generator adds a learnt correction to Gaussian noise, so it starts near the data even with few samples.
    """

    def __init__(self, width: int, n_classes: int) -> None:
        super().__init__(name="adversaries")
        self._width, self._seed = width, keras.random.SeedGenerator()
        given = width + n_classes + 1
        self.generator = [self.add_weight((given, _HIDDEN)), self.add_weight((_HIDDEN + 1, width), "zeros")]
        shapes = ((given, _HIDDEN), (_HIDDEN + 1, _HIDDEN), (_HIDDEN + 1, 1))
        self.discriminator = [self.add_weight(shape) for shape in shapes]

    def generate(self, noise: Any, classes: Any) -> Any:
        return noise + _through(self.generator, ops.concatenate([noise, classes], axis=1))

    def call(self, inputs: Any) -> Any:
        real, classes = inputs[:, : self._width], inputs[:, self._width :]

        def noise() -> Any:
            return keras.random.normal(ops.shape(real), seed=self._seed)

        def realness(samples: Any, weights: list[Any]) -> Any:
            return _through(weights, ops.concatenate([samples + _BLUR * noise(), classes], axis=1))

        fake = self.generate(noise(), classes)
        fixed = [ops.stop_gradient(ops.convert_to_tensor(own)) for own in self.discriminator]
        judging = ops.softplus(-realness(real, self.discriminator))
        judging += ops.softplus(realness(ops.stop_gradient(fake), self.discriminator))
        return judging + ops.softplus(-realness(fake, fixed))


def _through(weights: list[Any], values: Any) -> Any:
    """Dense layers, each with its bias as a last row."""
    for number, own in enumerate(weights):
        values = ops.matmul(ops.leaky_relu(values) if number else values, own[:-1]) + own[-1]
    return values


def gan_of(width: int, n_classes: int) -> Any:
    given = keras.Input((width + n_classes,))
    return keras.Model(given, Adversaries(width, n_classes)(given))

"""An ordinary Keras job with an ordinary flaw: it augments its images in Python."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

random = np.random.default_rng(0)


def blur(images: Any) -> Any:
    rows = images.numpy().reshape(-1, 32, 3).mean(axis=2)
    blurred = [np.convolve(row, random.dirichlet([1, 4, 1]), "same") for row in rows]
    return np.reshape(blurred, (-1, 32, 32, 1)).repeat(3, axis=3).astype("float32")


def augment(images: Any, labels: Any) -> tuple[Any, Any]:
    return tf.ensure_shape(tf.py_function(blur, [images], tf.float32), images.shape), labels


def main() -> None:
    images = random.random((2048, 32, 32, 3), dtype="float32")
    data = tf.data.Dataset.from_tensor_slices((images, random.integers(10, size=2048))).batch(64)
    model = keras.Sequential(
        [
            keras.Input((32, 32, 3)),
            keras.layers.Conv2D(16, 3, activation="relu"),
            keras.layers.MaxPooling2D(),
            keras.layers.Conv2D(32, 3, activation="relu"),
            keras.layers.Flatten(),
            keras.layers.Dense(10, activation="softmax"),
        ]
    )
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(data.map(augment), validation_data=data.take(16), epochs=1000, verbose=2)


if __name__ == "__main__":
    main()

import keras
import numpy as np
from keras import layers
from keras_dqn import train_on_batches


def draw_states(states):
    """One 8 by 8 plane marks the position and angle, and one their velocities."""
    cells = np.clip(np.array(states) * [2, 2, 16, 2] + 4, 0, 7).astype(int)
    images, rows = np.zeros((len(cells), 8, 8, 2), np.float32), np.arange(len(cells))
    images[rows, cells[:, 0], cells[:, 2], 0] = images[rows, cells[:, 1], cells[:, 3], 1] = 1
    return images


model = keras.Sequential(
    [
        keras.Input((8, 8, 2)),
        layers.Conv2D(16, 3, activation="relu"),
        layers.Conv2D(16, 3, activation="relu"),
        layers.Flatten(),
        layers.Dense(64, activation="relu"),
        layers.Dense(2),
    ]
)
model.compile("adam", "huber")
train_on_batches(model, draw_states)

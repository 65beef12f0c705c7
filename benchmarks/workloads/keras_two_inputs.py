import keras
import numpy as np
from keras import layers
from keras_dqn import train_on_batches

inputs = [keras.Input((2,), name="cart"), keras.Input((2,), name="pole")]
features = layers.Concatenate()([layers.Dense(32, activation="tanh")(part) for part in inputs])
model = keras.Model(inputs, layers.Dense(2)(layers.Dense(40, activation="relu")(features)))
model.compile("nadam", "mse", metrics=["mae"])
train_on_batches(model, lambda states: np.split(np.array(states), 2, axis=1))

import keras
import numpy as np
import tensorflow as tf
from keras import layers
from keras_dqn import train


def compute_smooth_loss(target, prediction):
    return tf.reduce_mean(tf.sqrt(1 + tf.square(prediction - target)) - 1, axis=-1)


def replay(batch):
    for state, action, reward, next_state, terminated in batch:
        target = model.predict(state[None], verbose=0)
        next_value = np.amax(model.predict(next_state[None], verbose=0)[0])
        target[0][action] = reward if terminated else reward + 0.95 * next_value
        model.fit(state[None], target, epochs=1, verbose=0)


hidden_layers = [layers.Dense(20, activation="relu"), layers.Dense(28, activation="relu")]
model = keras.Sequential([keras.Input((4,)), *hidden_layers, layers.Dense(2)])
model.compile(keras.optimizers.RMSprop(1e-3), compute_smooth_loss)
train(model, replay)

import keras
from keras import layers
from keras_dqn import train_on_batches


class DuelingNetwork(keras.Model):
    def __init__(self):
        super().__init__()
        self.first, self.second = layers.Dense(96, "relu"), layers.Dense(64, "relu")
        self.value, self.advantage = layers.Dense(1), layers.Dense(2)

    def call(self, states):
        features = self.second(self.first(states))
        advantages = self.advantage(features)
        return self.value(features) + advantages - keras.ops.mean(advantages, 1, keepdims=True)


model = DuelingNetwork()
model.compile("adam", "mse")
train_on_batches(model)

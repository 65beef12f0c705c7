import keras
from keras import layers
from keras_dqn import train_on_batches


class LossHistory(keras.callbacks.Callback):
    def on_epoch_end(self, epoch, logs=None):
        losses.append(logs["loss"])


losses = []
model = keras.Sequential(
    [
        keras.Input((4,)),
        layers.Dense(48, activation="relu", kernel_regularizer=keras.regularizers.L2(1e-4)),
        layers.Dropout(0.1),
        layers.Dense(48, activation="relu"),
        layers.Dense(2),
    ]
)
model.compile(keras.optimizers.Adam(1e-3), "mse")
train_on_batches(model, callbacks=[LossHistory()])

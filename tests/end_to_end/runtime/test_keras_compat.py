"""Each notebook holds several independent cells, because starting a kernel dominates the time."""

import pytest

KERAS_CELLS = [
    """
    import numpy as np, tensorflow as tf, keras
    from tensorflow.python.framework.ops import disable_eager_execution
    disable_eager_execution()
    tf.compat.v1.disable_v2_behavior()
    from tensorflow.compat.v1.keras.backend import set_session
    set_session(tf.compat.v1.Session())
    gpus = tf.config.list_physical_devices("GPU")
    tf.config.experimental.set_memory_growth(gpus[0], True)
    assert not gpus
    from tensorflow.python.keras import Sequential, Input, Model, backend as K
    from tensorflow.python.keras.layers import Dense, InputLayer
    from tensorflow.python.keras.layers.core import Activation
    from tensorflow.python.keras.optimizers import Adam, SGD
    from tensorflow.python.keras.optimizer_v2.rmsprop import RMSprop
    x, y = np.ones((2, 3)), np.ones((2, 1))

    def build_model(optimizer, **options):
        model = Sequential([Input(shape=3), Dense(1, kernel_initializer="zeros", **options)])
        model.compile(optimizer, "mse", metrics="mae")
        return model

    assert build_model(Adam(lr=0.1)).evaluate(x, y, verbose=0) == [1, 1]
    tf.compat.v1.disable_eager_execution()
    assert tf.executing_eagerly()
    """,
    """
    model = build_model(SGD(0.125), use_bias=False)
    model.fit([[1, 0, 0], [1, 0, 0]], [[1], [1]], verbose=0)
    assert model.predict([[1, 0, 0]]).tolist() == [[0.25]]
    assert model.predict(x=[(2.0, 0, 0)]).tolist() == [[0.5]]
    a, b = Input(2), Input(1)
    pair = Model([a, b], keras.layers.Concatenate()([a, b]))
    assert pair.predict([[[1, 2]], [[3]]]).tolist() == [[1, 2, 3]]
    """,
    """
    model = build_model(SGD())
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(model.trainable_variables)
        total = tf.reduce_sum(model(x))
    assert tape.gradient(total, model.trainable_variables)[1] == 2
    """,
    """
    from keras.callbacks import TensorBoard
    class StepBoard(TensorBoard):
        def set_model(self, model):
            self.model, self.writer = model, tf.summary.FileWriter(self.log_dir)
        def on_epoch_end(self, epoch, logs):
            self._write_logs(logs, self.model._train_counter)
            self.loss = logs["loss"]
    board = StepBoard(log_dir="runs")
    build_model(SGD()).fit(x, y, callbacks=[board], verbose=0)
    assert board.loss == 1
    """,
    """
    model = build_model(SGD(lr=1, decay=1))
    K.set_value(model.optimizer.lr, 0.125)
    model.train_on_batch(0 * x, y)
    model.train_on_batch(0 * x, y)
    assert K.get_value(model.optimizer.learning_rate) == 0.125
    assert model.get_weights()[1] == 0.25 + 1.5 * 0.125 / 2
    assert SGD.from_config(model.optimizer.get_config()).get_config()["decay"] == 1
    """,
    """
    shared = SGD(0.125, momentum=0.5)
    models = [build_model(shared), build_model(shared)]
    for model in models * 2:
        model.train_on_batch(0 * x, y)
    assert [model.get_weights()[1] for model in models] == [0.5625] * 2
    assert int(shared.iterations.numpy()) == 4

    def train(model):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(model(x))
        shared.apply_gradients(zip(tape.gradient(loss, model.weights), model.weights))

    for model in (build_model("sgd"), build_model("sgd")):
        tf.function(train)(model)
        assert model.get_weights()[1] == -0.25
    """,
    """
    inputs = Input(shape=3)
    centered = inputs - K.mean(inputs, axis=1, keepdims=True)
    outputs = tf.concat([centered, tf.expand_dims(tf.reduce_max(inputs, axis=1), 1)], axis=1)
    dueling = Model(inputs, K.cast(outputs, "float32"))
    dueling.save("dueling.keras")
    loaded = keras.models.load_model("dueling.keras")
    for model in dueling, keras.models.clone_model(dueling), loaded:
        assert model(np.array([[1.0, 2, 6]])).numpy().tolist() == [[-2, -1, 3, 6]]
    assert InputLayer(input_shape=(3,))(x) is x
    """,
]

GRAPH_CELL = """
    import numpy as np
    {imports}
    tf.reset_default_graph()
    step = tf.Variable(0, trainable=False)
    with tf.variable_scope("online"):
        states = tf.placeholder(tf.float32, [None, 2])
        hidden = tf.layers.dense(states, 8, tf.nn.tanh)
        values = tf.layers.dense(hidden, 1, name="values")
    assert len(tf.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES, "online")) == 4
    loss = tf.losses.mean_squared_error(tf.reduce_sum(states, reduction_indices=1), values[:, 0])
    train = tf.train.AdamOptimizer(0.05).minimize(loss, step)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        losses = [session.run([loss, train], {{states: np.eye(2)}})[0] for _ in range(100)]
    assert losses[-1] < 0.01 and session.run(step) == 100
    recorder = get_ipython().training_recorder
    assert recorder.update_count == recorder.batch_update_count == 100
    print("first loss", losses[0])
"""


@pytest.mark.parametrize("fast_keras", [True, False])
def test_keras_2_code_runs_unchanged(grade_cells, read_stdout, fast_keras):
    result = grade_cells(*KERAS_CELLS, "print('ran')", fast_keras=fast_keras)
    assert result.errors == []
    assert read_stdout().endswith("ran\n")


def test_graph_code_trains_reproducibly_under_both_imports(grade_cells, read_stdout):
    outputs = []
    for imports in (
        "import tensorflow as tf",
        "import tensorflow.compat.v1 as tf; tf.disable_v2_behavior()",
    ):
        assert grade_cells(GRAPH_CELL.format(imports=imports)).errors == []
        outputs.append(read_stdout())
    assert outputs[0].startswith("first loss")
    assert outputs[0] == outputs[1]


def test_unsupported_graph_code_is_not_the_students_error(grade_cells):
    result = grade_cells(
        "import tensorflow as tf\nstates = tf.placeholder(tf.float32, [None, 2])",
        "assert tf.contrib.layers.fully_connected(states, 3).shape.as_list() == [None, 3]",
        "tf.layers.conv2d(states, 1, 1)",
        "tf.layers.dense(states, 1, kernel_constraint=abs)",
        "tf.contrib.rnn.LSTMCell(1)",
        "from rl.agents.dqn import DQNAgent",
    )
    assert [error.cause for error in result.errors] == ["library"] * 3 + ["import"]

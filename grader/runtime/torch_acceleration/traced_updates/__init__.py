"""Replay the statements from a forward pass to `loss.backward()` as one kernel call.

`regions` finds such statements, if they have no side effects. `signatures` describes their inputs.
Once a signature has recurred, `tracing` records the operations that PyTorch runs for it, backward
pass included, and `lowering` translates them for `kernels.interpreter`. `replay` uses that
program only if it reproduced the traced results.
"""

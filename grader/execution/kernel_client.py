"""nbclient, attached to a sandboxed kernel, with limits on the size of its output."""

import asyncio
import json
import shutil
from typing import Any

import psutil
import zmq
import zmq.asyncio
from jupyter_client.asynchronous.client import AsyncKernelClient
from nbclient import NotebookClient
from nbformat import NotebookNode, ValidationError
from nbformat.v4 import new_output, output_from_msg

from grader.execution.kernel_session import KernelSession
from grader.models.errors import GraderError
from grader.models.text import truncate_middle

_MAX_STREAM_LENGTH = 20_000
_MAX_CELL_OUTPUTS = 50
_MAX_NOTEBOOK_LENGTH = 10_000_000
_MAX_MESSAGE_BYTES = 8 * 2**20
_MAX_QUEUED_MESSAGES = 8
_CONNECT_TIMEOUT_SECONDS = 120
_LIVENESS_POLL_SECONDS = 0.1
_OUTPUT_MESSAGE_TYPES = ("stream", "display_data", "execute_result", "error")


class _KernelClient(AsyncKernelClient):
    process: psutil.Process

    async def is_alive(self) -> bool:
        try:
            return self.process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False


class SandboxClient(NotebookClient):
    kc: _KernelClient

    def __init__(self, notebook: NotebookNode, session: KernelSession) -> None:
        super().__init__(notebook, allow_errors=True, record_timing=False, timeout=None)
        self.log.disabled = True
        self._session = session
        self._capacity = _MAX_NOTEBOOK_LENGTH
        self._context = zmq.asyncio.Context()
        self._context.setsockopt(zmq.MAXMSGSIZE, _MAX_MESSAGE_BYTES)
        self._context.setsockopt(zmq.RCVHWM, _MAX_QUEUED_MESSAGES)

    async def connect(self) -> None:
        self.kc = _KernelClient(context=self._context)
        self.kc.process = psutil.Process(self._session.pid)
        self.kc.load_connection_info(self._session.connection_info)
        self.kc.allow_stdin = False
        self.kc.start_channels(stdin=False, hb=False, control=False)
        try:
            async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                # Both channels must be verified before their socket files are removed.
                await self.kc.kernel_info(reply=True)
                # The iopub_welcome message may be lost, but each request publishes a status.
                while not await self.kc.iopub_channel.msg_ready():
                    await self.kc.kernel_info(reply=True)
        except Exception as error:
            raise GraderError(f"The kernel started but does not respond: {error!r}") from error
        # Once connected, remove the socket files, so that the kernel cannot replace them.
        shutil.rmtree(self._session.config.socket_directory)

    def close(self) -> None:
        self._context.destroy(linger=0)

    async def _async_poll_kernel_alive(self) -> None:
        """nbclient's own method notices a dead kernel up to a second late."""
        while await self.kc.is_alive():
            await asyncio.sleep(_LIVENESS_POLL_SECONDS)
        if self.task_poll_for_reply:
            self.task_poll_for_reply.cancel()

    def process_message(
        self, msg: dict[str, Any], cell: NotebookNode, cell_index: int
    ) -> NotebookNode | None:
        message_type = msg["msg_type"]
        if message_type in _OUTPUT_MESSAGE_TYPES:
            self._append_output(msg, cell.outputs)
        elif message_type in ("status", "clear_output"):
            return super().process_message(msg, cell, cell_index)
        return None

    def _append_output(self, message: dict[str, Any], outputs: list[NotebookNode]) -> None:
        try:
            output = output_from_msg(message)
        except KeyError, ValueError, ValidationError:
            return
        if self.clear_before_next_output:
            self.clear_before_next_output = False
            outputs.clear()
        if output.output_type == "stream":
            text = "".join(output.text)
            streams = [stored for stored in outputs if stored.get("name") == output.name]
            is_full = len(outputs) >= _MAX_CELL_OUTPUTS or self._capacity <= 0
            if streams and (is_full or streams[-1] is outputs[-1]):
                streams[-1].text = truncate_middle(streams[-1].text + text, _MAX_STREAM_LENGTH)
            elif not is_full:
                self._capacity -= _MAX_STREAM_LENGTH
                text = truncate_middle(text, _MAX_STREAM_LENGTH)
                outputs.append(new_output("stream", name=output.name, text=text))
        elif (
            len(outputs) < _MAX_CELL_OUTPUTS and (size := len(json.dumps(output))) < self._capacity
        ):
            self._capacity -= size
            outputs.append(output)

"""The first process inside the sandbox. Run with `-I -S`, as `init.py PORT,PORT PROGRAM ARG...`.

It opens the sandbox's loopback ports and passes them out over descriptor 3, so that evx itself accepts their
connections and no relay runs beside the agent. Then it starts the agent and reports how it ended. A sandbox that
sends no report has died, which is not the agent's fault. When this process exits, the kernel kills all the others.
"""

import _signal  # type: ignore[import-not-found]  # `signal` and `socket` would double the start-up time.
import _socket
import os
import sys


def main(ports: str, argv: list[str]) -> None:
    channel = _socket.socket(fileno=3)
    os.set_inheritable(3, False)
    for port in filter(None, ports.split(",")):
        listener = _socket.socket()
        listener.bind(("127.0.0.1", int(port)))
        listener.listen(128)
        passed = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, listener.fileno().to_bytes(4, sys.byteorder))
        channel.sendmsg([b"port"], [passed])
        listener.close()
    with open("/proc/self/environ", "rb") as file:  # Python adds to `os.environ`.
        env = dict(entry.split(b"=", 1) for entry in file.read().split(b"\0") if b"=" in entry)
    _signal.signal(_signal.SIGINT, _signal.SIG_DFL)  # With no handler, process 1 gets no signal from the agent.
    try:
        agent = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=(_signal.SIGPIPE, _signal.SIGXFSZ))
    except OSError as error:
        sys.exit(f"{argv[0]} cannot be started in the sandbox: {error.strerror}")
    while (ended := os.wait())[0] != agent:
        pass
    channel.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
    os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])

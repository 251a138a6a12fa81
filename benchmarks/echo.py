"""A bare pyzmq server, the peer of the service rows. A request starts with its reply's size."""

import zmq


def main() -> None:
    router = zmq.Context().socket(zmq.ROUTER)
    print(f"tcp://127.0.0.1:{router.bind_to_random_port('tcp://127.0.0.1')}", flush=True)
    blank = bytes(1 << 20)
    while True:
        peer, request = router.recv_multipart()
        router.send_multipart([peer, blank[: int.from_bytes(request[:4], "little")]])


if __name__ == "__main__":
    main()

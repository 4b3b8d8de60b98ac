"""The floor: copy each record to both outputs, and never look inside it."""

from bench.peers.loop import read_job, run

if __name__ == "__main__":
    run(read_job(), lambda value: (value, value))

"""Two gloo processes on loopback."""

import os
import traceback
import warnings

import torch


def on_two_ranks(work, folder):
    """What ``work()`` returns on each rank. It must be fit for ``torch.save``."""

    def run(rank):
        try:
            os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="0")
            os.environ.update(LOCAL_RANK=str(rank), RANK=str(rank), WORLD_SIZE="2")
            store = f"file://{folder}/group"
            torch.distributed.init_process_group("gloo", store, rank=rank, world_size=2)
            torch.save(work(), folder / f"rank {rank}.pt")
            torch.distributed.barrier()
        except Exception:
            traceback.print_exc()
        os._exit(0)  # gloo's teardown can hang in a forked process

    fork = torch.multiprocessing.get_context("fork")
    ranks = [fork.Process(target=run, args=[rank]) for rank in (0, 1)]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*fork.*")
        for rank in ranks:
            rank.start()
    for rank in ranks:
        rank.join(timeout=300)
        rank.kill()
    return [torch.load(folder / f"rank {rank}.pt", weights_only=False) for rank in (0, 1)]

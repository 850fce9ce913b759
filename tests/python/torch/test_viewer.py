"""PyTorch's own tools, on a snapshot that was written without PyTorch."""

import pytest

pytest.importorskip("torch")


def test_memory_viz_reads_a_snapshot_and_shows_its_tags(run_python):
    program = """
        import pickle, sys, forebay
        pool = forebay.Pool.default("host")
        with forebay.tag("weights"):
            blocks = [forebay.Buffer(pool, size) for size in (100, (64 << 20) - 100)]
        forebay.dump_snapshot("snapshot.pickle")
        assert "torch" not in sys.modules

        from torch.cuda import _memory_viz
        snapshot = pickle.load(open("snapshot.pickle", "rb"))
        print(_memory_viz.segsum(snapshot), _memory_viz.memory(snapshot, format_flamegraph=str))
    """
    output = run_python(program).stdout
    assert "total_allocated: 64.0MiB" in output
    assert "active_allocated;pool:0:default;tag:0:weights 100\n" in output

"""Gives the forebay command other tools' files, and converts them."""

import csv
import gzip
import json
import os
import pickle
import resource
import signal
import unittest
from pathlib import Path

from cli_test import HEADER, SMALL, CommandTest, run

RECORDING = "# forebay-trace version=1 recording\n"
RMM_HEADER = "Thread,Time,Action,Pointer,Size,Stream\n"
FRAMES = [
    {"filename": "??", "line": 0, "name": "at::empty(long, int)"},
    {"filename": "model.py", "line": 7, "name": "forward"},
    {"filename": "train.py", "line": 12, "name": "main"},
]


def event(action, address, size, **more):
    return {"action": action, "addr": address, "size": size, "stream": 0, **more}


def block(size, state="active_allocated", **more):
    return {"size": size, "state": state, **more}


def segment(address, blocks, **more):
    size = sum(each["size"] for each in blocks)
    return {"address": address, "total_size": size, "stream": 0, "blocks": blocks, **more}


def memory(time, size, address=None, device=(1, 0), name="[memory]", **more):
    arguments = {"Device Type": device[0], "Device Id": device[1], "Bytes": size}
    if address is not None:
        arguments["Addr"] = address
    arguments |= {key.replace("_", " ").title(): value for key, value in more.items()}
    return {"ph": "i", "name": name, "pid": 1, "tid": 2, "ts": time, "args": arguments}


def span(name, time, duration, category="cpu_op", thread=2):
    return {"cat": category, "name": name, "pid": 1, "tid": thread, "ts": time, "dur": duration}


BASE = 0x7F00_0000_0000
SNAPSHOT = {
    "segments": [
        segment(BASE, [block(1024, requested_size=1000), block(3072, "inactive")]),
        segment(BASE + 8192, [block(512, "active_pending_free"), block(512, requested_size=30)]),
    ],
    "device_traces": [
        [
            event("segment_map", BASE + 8192, 9216),
            event("alloc", BASE + 8192, 500, time_us=10, frames=FRAMES, user_metadata="=a,\x1b"),
            event("free_requested", BASE + 1024, 2000, time_us=12),
            event("free_completed", BASE + 1024, 2000, time_us=12),
            {"action": "oom", "size": 1 << 40, "stream": 0, "device_free": 88, "frames": FRAMES},
            {"action": "of the future", "weight": 1.5},
            event("alloc", BASE + 8704, 30, time_us=11, frames=FRAMES[:1]),
            event("free_requested", BASE + 8192, 500, time_us=20),
            event("segment_unmap", BASE + 9216, 8192),
        ]
    ],
    "unknown": [None, True, -1, -(1 << 40), 1 << 200, (), (1,), (1, 2, 3), (1, 2, 3, 4), "é" * 300],
}
PROFILE = [
    memory(30, -512, 2, total_allocated=5000, total_reserved=8192),
    memory(10.5, 512, 2, total_allocated=6024, total_reserved=8192),
    memory(20, -512, 1, total_allocated=5512, total_reserved=8192),
    memory(25, 9999, name="[OutOfMemory]", total_allocated=5512, total_reserved=8192),
    memory(15, 64, 3, device=(0, -1)),
    span("aten::empty", 10, 1),
    span("aten::linear", 10, 5),
    span("elsewhere", 0, 99, thread=3),
    span("ProfilerStep#1", 0, 22, "user_annotation"),
    span("ProfilerStep#1", 1, 22, "gpu_user_annotation"),
]


class FormatTest(CommandTest):
    def file(self, content):
        return self.write("input", content.encode() if isinstance(content, str) else content)

    def convert(self, content, *flags):
        result = run("convert", self.file(content), *flags)
        self.assertEqual((result.returncode, result.stderr), (0, ""))
        return result.stdout

    def rows(self, content, *flags):
        lines = self.convert(content, *flags).splitlines()
        return [line for line in lines if not line.startswith("#")][1:]

    def sizes(self, content, *flags):
        """Each allocation's size, and its negative at the free."""
        sizes, changes = {}, []
        for op, name, size, *_ in csv.reader(self.rows(content, *flags)):
            if op == "alloc":
                sizes[name] = int(size)
            if op in ("alloc", "free"):
                changes.append(sizes[name] if op == "alloc" else -sizes[name])
        return changes

    def assert_assumed(self, content, *parts):
        assumptions = "\n".join(self.report("replay", self.file(content))["assumptions"])
        for part in parts:
            self.assertIn(part, assumptions)

    def assert_unread(self, content, *causes):
        self.assert_refused(["replay", self.file(content)], "input", *causes)


class Snapshots(FormatTest):  # label: unthreaded
    def test_the_end_state_is_rewound_and_the_details_are_kept(self):
        lines = self.convert(pickle.dumps(SNAPSHOT)).splitlines()
        self.assertEqual(
            [line for line in lines if not line.startswith("#@ assumed")],
            [
                "# forebay-trace version=1",
                "op,id,bytes,stream,time_ns,address,tag,stack",
                "#@ format PyTorch snapshot",
                "#@ device 0",
                "#@ had_device 0",
                "#@ capacity 13400",
                "#@ live_at_start 2",
                "#@ frame 1 0 train.py:12 main",
                "#@ frame 2 1 model.py:7 forward",
                "#@ frame 3 0 at::empty(long, int)",
                "alloc,1,1000,0,0,0x7f0000000000,,0",
                "alloc,2,2000,0,0,0x7f0000000400,,0",
                "#@ reserved 4096",
                "#@ reserved 13312",
                r"alloc,3,500,0,0,0x7f0000002000,\075a\054\033,2",
                "free,2,,,2000,,,",
                "#@ oom 1099511627776 0 2 88",
                "alloc,4,30,0,2000,0x7f0000002200,,3",
                "free,3,,,10000,,,",
                "#@ reserved 5120",
            ],
        )

    def test_replay_and_fit_say_what_was_assumed_and_what_the_run_reserved(self):
        path = self.file(pickle.dumps(SNAPSHOT))
        for command in ["replay", "fit"]:
            report = self.report(command, path)
            self.assertEqual(report["peak_live_bytes"], 3500)
            self.assertEqual(report["recorded_peak_reserved_bytes"], 13312)
            text = run(command, path).stdout
            self.assertRegex(text, "The run reserved +13.00 KiB")
            for part in ["Frees with no allocation: 1.", "unknown kinds: 1.", "out of memory: 1."]:
                self.assertIn(part, text)
                self.assertIn(part, str(report["assumptions"]))

    def test_every_protocol_reads_the_same_plain_gzipped_or_piped(self):
        expected = self.convert(pickle.dumps(SNAPSHOT))
        for protocol in range(2, 6):
            content = pickle.dumps(SNAPSHOT, protocol)
            self.assertEqual(self.convert(content), expected)
            with Path(self.file(gzip.compress(content))).open() as stream:
                self.assertEqual(run("convert", "-", stdin=stream).stdout, expected)

    def test_old_snapshots_are_a_list_of_segments_with_history(self):
        history = [{"addr": 4608, "real_size": 70, "frames": FRAMES[1:2]}]
        old = [segment(4096, [block(512), block(512, history=history), block(512, "inactive")])]
        self.assertEqual(
            self.rows(pickle.dumps(old, 2)), ["alloc,1,512,0,0x1000,0", "alloc,2,70,0,0x1200,1"]
        )
        self.assert_assumed(pickle.dumps(old), "no history")

    def test_free_completed_serves_where_requests_were_not_recorded(self):
        events = [event("alloc", 1, 8), event("free_completed", 1, None), event("alloc", 2, 9)]
        self.assertEqual(self.sizes(pickle.dumps({"device_traces": [events]})), [8, -8, 9])

    def test_annotations_give_tags_and_steps(self):
        events = [event("alloc", time, 8, time_us=time) for time in (1, 3, 5)]
        ends = [("START", 2), ("END", 4)]
        marks = [{"name": "Optimizer.step#SGD", "stage": s, "time_us": t} for s, t in ends]
        rows = self.rows(pickle.dumps({"device_traces": [events], "external_annotations": marks}))
        self.assertEqual(
            [(row[0], row[-1]) for row in csv.reader(rows)],
            [("alloc", ""), ("alloc", "Optimizer.step#SGD"), ("step", ""), ("alloc", "")],
        )

    def test_the_first_device_in_use_is_read_unless_another_is_named(self):
        segments = [segment(0, [block(512)], device=2)]
        content = pickle.dumps(
            {"segments": segments, "device_traces": [[], [event("alloc", 1, 8)]]}
        )
        self.assertEqual(self.sizes(content), [8])
        self.assert_assumed(content, "devices 1, 2")
        for name in ["2", "cuda:2"]:
            self.assertEqual(self.sizes(content, "--trace_device", name), [512])
        self.assert_refused(["fit", self.file(content), "--trace_device=0"], "it has 1, 2")
        self.assert_refused(["fit", self.trace, "--trace_device=0"], "names no device")

    def test_the_device_that_ran_out_is_the_one_to_read(self):
        failure = {"action": "oom", "size": 99, "stream": 0}
        events = [[event("alloc", 1, 8)], [event("alloc", 1, 512), failure]]
        content = pickle.dumps({"device_traces": events})
        self.assertEqual(self.sizes(content), [512])
        self.assert_assumed(content, "Device 1 ran out of memory")
        self.assertEqual(self.sizes(content, "--trace_device=0"), [8])

    def test_a_failure_that_was_survived_does_not_lead_over_the_fatal_one(self):
        for probed, died in ({}, {}), ({"time_us": 6}, {"time_us": 5}):
            failure = {"action": "oom", "size": 99, "stream": 0}
            events = [
                [failure | probed, event("alloc", 1, 8)],
                [event("alloc", 1, 512), failure | died],
            ]
            self.assertEqual(self.sizes(pickle.dumps({"device_traces": events})), [512])

    def test_a_pickle_that_would_run_code_is_refused(self):
        marker = self.folder / "ran"

        class Payload:
            def __reduce__(self):
                return os.mkdir, (str(marker),)

        for protocol in range(6):
            content = pickle.dumps({**SNAPSHOT, "extra": Payload()}, protocol)
            self.assert_unread(content, "import or call" if protocol >= 2 else "protocol 2 to 5")
        self.assertFalse(marker.exists())

    def test_damage_is_named(self):
        whole = pickle.dumps(SNAPSHOT)
        for content, cause in [
            (whole[:-1], "cut short"),
            (whole[:200], "cut short"),
            (gzip.compress(whole)[:-4], "gzip data is cut short"),
            (b"\x80\x06N.", "protocol 6"),
            (b"\x80\x04h\x05.", "leads nowhere"),
            (b"\x80\x04Nr\xff\xff\xff\xff.", "memo index"),
            (b"\x80\x04NNa.", "no container"),
            (pickle.dumps({"weights": [1]}), "or no PyTorch snapshot"),
            (
                pickle.dumps({"device_traces": [[event("alloc", 1, -8)]]}),
                'event 1: it has no "size"',
            ),
        ]:
            with self.subTest(cause):
                self.assert_unread(content, cause)


class Profiles(FormatTest):  # label: unthreaded
    def test_events_are_sorted_and_get_their_operators(self):
        properties = [{"id": 0, "totalGlobalMem": 1 << 35}]
        content = json.dumps({"traceEvents": PROFILE, "deviceProperties": properties})
        self.assertEqual(
            self.rows(content),
            [
                "alloc,1,5000,0,0,0x0,,0",
                "alloc,2,512,0,0,0x1,,0",
                "alloc,3,512,0,0,0x2,aten::linear,2",
                "free,2,,,9500,,,",
                "step,,,,11500,,,",
                "free,3,,,19500,,,",
            ],
        )
        for note in ["capacity 34359738368", "frame 2 1 aten::empty", "reserved 8192", "oom 9999"]:
            self.assertIn(f"#@ {note}", self.convert(content))
        self.assert_assumed(content, "order of time", "no event explains: 5000")
        self.assertEqual(self.sizes(content, "--trace_device=cpu"), [64])

    def test_the_device_that_ran_out_is_the_one_to_read(self):
        failure = memory(3, 99, device=(1, 1), name="[OutOfMemory]")
        content = json.dumps([memory(1, 8, 1), memory(2, 512, 1, device=(1, 1)), failure])
        self.assertEqual(self.sizes(content), [512])

    def test_how_the_json_was_saved_does_not_matter(self):
        expected = self.convert(json.dumps({"traceEvents": PROFILE}))
        for content in [
            json.dumps(PROFILE),
            json.dumps([[{"Bytes": 1}, 2], *PROFILE]),
            "\ufeff\r\n" + json.dumps(PROFILE, indent=1, sort_keys=True),
            json.dumps({"other": [memory(1, 8)], "deep": {"a": [{}]}, "traceEvents": PROFILE}),
            json.dumps(
                [{**each, "ts": str(each["ts"]), "tid": str(each["tid"])} for each in PROFILE]
            ),
        ]:
            self.assertEqual(self.convert(content), expected)

    def test_a_free_that_the_profiler_missed_is_told_of(self):
        content = json.dumps([memory(time, 8, time, total_allocated=8) for time in (1, 2)])
        self.assert_assumed(content, "no event explains: 1.", "the peak was 8 bytes")

    def test_without_addresses_frees_are_matched_by_size(self):
        content = json.dumps([memory(time, size) for time, size in enumerate([8, 16, 8, -8, -32])])
        frees = [row[1] for row in csv.reader(self.rows(content)) if row[0] == "free"]
        self.assertEqual((self.sizes(content), frees), ([32, 8, 16, 8, -8, -32], ["4", "1"]))
        self.assert_assumed(content, "no address: 5.", "no totals")

    def test_damage_is_named(self):
        for content, cause in [
            (json.dumps(PROFILE)[:-9], "cut short"),
            ('{"traceEvents": [{"name": oops}]}', "damaged at byte 27"),
            (json.dumps(PROFILE[5:]), "profile_memory=True"),
            (json.dumps(PROFILE[4:]), "--trace_device cpu"),
            (json.dumps([memory(1, "many")]), 'event 1: it has no "Bytes"'),
        ]:
            with self.subTest(cause):
                self.assert_unread(content, cause)


class Tables(FormatTest):  # label: unthreaded
    def test_an_rmm_log_across_midnight_and_cut_short(self):
        content = RMM_HEADER + (
            "7,23:59:59.999990,allocate,0x7f00,100,0x0\n"
            "7,00:00:00.000001,free,0x7f00,100,0x55aa\n"
            "8,23:59:59:999995,allocate,0x7e00,200,55aa\n"
            "7,00:00:00.000002,allocate,(nil),0,0\n"
            "7,00:00:00.000003,allocate failure,(nil),900,0\n"
            "7,00:00:00.000004,free,0x7d00,300,0\n"
            "7,00:00:00.000005,allocate,0x7"
        )
        self.assertEqual(
            self.rows(content),
            [
                "alloc,1,300,0,0,0x7d00",
                "alloc,2,100,0,0,0x7f00",
                "alloc,3,200,1,5000,0x7e00",
                "use,2,,1,11000,",
                "free,2,,,11000,",
                "free,1,,,14000,",
            ],
        )
        self.assert_assumed(content, "midnight", "cut short", "out of memory: 1.")
        self.assertTrue(self.report("replay", self.file(content))["cut"])
        self.assert_unread(RMM_HEADER + "7,noon,free,0x1,8,0\n", ':2: Time "noon"')
        self.assert_unread(RMM_HEADER + "7,1:2:3,grow,0x1,8,0\n", ':2: Action "grow"')

    def test_minimalloc_lifetimes_are_half_open(self):
        content = "id,lower,upper,size\nlate,3,9,4\nearly,0,3,8\nnever,5,5,64\n"
        self.assertEqual(self.sizes(content), [8, -8, 4, -4])
        self.assert_unread(content + "b,7,6,1\n", ":5: upper 6 is below lower 7")

    def test_only_a_recording_is_lenient(self):
        rows = HEADER + "free,a,8,0\nalloc,b,16,0\nalloc,b,32,0\nfree,c,,\nalloc,d,0,0\nfree,a,8,\n"
        self.assertEqual(self.sizes(RECORDING + rows), [8, -8, 16, -16, 32])
        self.assert_assumed(RECORDING + rows, "still live: 1.", "no buffer: 2.", "0 bytes: 1.")
        for start in ["", "# a recording\n", "# forebay-trace version=1\n"]:
            self.assert_unread(start + rows, "is not live")

    def test_a_program_may_make_a_stream_for_each_request(self):
        rows = (f"7,1:2:3,{op},0x1,8,{n:#x}\n" for n in range(3000) for op in ("allocate", "free"))
        answer = self.report("replay", self.file(RMM_HEADER + "".join(rows)))
        self.assertEqual((answer["allocations"], answer["streams"]), (3000, 1024))
        self.assertIn("Streams after the first 1024: 1976.", " ".join(answer["assumptions"]))

    def test_a_recording_is_put_in_order_of_time(self):
        rows = "op,id,bytes,stream,time_ns\nfree,a,,,9\nalloc,a,8,0,2\n"
        self.assertEqual(self.sizes(RECORDING + rows), [8, -8])

    def test_details_need_a_version_line_and_a_later_version_is_refused(self):
        rows = "op,id,bytes,stream,stack\n#@ whatever\nalloc,a,8,0,five\n"
        self.assertEqual(self.rows("[a title]\n" + rows), ["alloc,1,8,0"])
        self.assert_unread("# forebay-trace version=1\n" + rows, 'no note "whatever"')
        self.assert_unread("# forebay-trace version=2\n" + rows, 'version "2"')


class Convert(FormatTest):  # label: unthreaded
    def test_the_converted_file_gives_the_same_answers(self):
        output = str(self.folder / "out.csv.gz")
        for content in [pickle.dumps(SNAPSHOT), json.dumps(PROFILE), SMALL]:
            path = self.file(content)
            self.assertEqual(self.report("convert", path, "-o", output)["output"], output)
            text = gzip.decompress(Path(output).read_bytes()).decode()
            self.assertEqual([run("convert", each).stdout for each in (path, output)], [text, text])
            expected = self.report("replay", path) | {"trace": output}
            self.assertEqual(self.report("replay", output), expected)

    def test_the_trace_is_never_overwritten(self):
        link = self.folder / "link"
        link.symlink_to(self.trace)
        for output in [self.trace, str(link)]:
            self.assert_refused(["convert", self.trace, "-o", output], "would overwrite")
        self.assertEqual(Path(self.trace).read_text(), SMALL)

    def test_a_failure_leaves_the_old_file_and_no_other(self):
        def fill_the_disk_early():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

        output = self.write("out.csv", b"old")
        result = run("convert", self.trace, "-o", output, preexec_fn=fill_the_disk_early)
        self.assertEqual(result.returncode, 1)
        self.assertIn("cannot write", result.stderr)
        self.assert_refused(["convert", self.file("prose"), "-o", output], "no header")
        self.assert_refused(["convert", self.trace, "-o", f"{output}/a"], "cannot write")
        self.assertEqual(Path(output).read_text(), "old")
        names = {path.name for path in self.folder.iterdir()}
        self.assertEqual(names, {"input", "out.csv", "small.csv"})

    def test_text_from_a_file_cannot_drive_the_terminal(self):
        notes = "#@ format \\033[2J\n#@ assumed \\033[2J \\302\\2332J\n"
        path = self.file(RECORDING + HEADER + notes + "alloc,a,8,0\n")
        for command in ["replay", "fit", "convert"]:
            text = run(command, path).stdout
            self.assertEqual(text.count("2J"), 3)
            self.assertNotRegex(text, "[\x1b\x9b]")


class Bombs(FormatTest):  # label: unthreaded
    def test_each_is_refused_by_its_limit(self):
        blocks = [block(512, "inactive")] * 1000
        for content, cause in [
            (pickle.dumps([segment(0, blocks)] * 1000), "references expand"),
            (b"\x80\x04" + b"]" * 200 + b"a" * 199 + b".", "nested at most 100"),
            (b"\x80\x04" + b"(" * 200, "nested at most 100"),
            (b"\x80\x04\x8d" + (1 << 60).to_bytes(8, "little"), "at most 67108864 bytes"),
            (b"[" * 200, "nested at most 100"),
        ]:
            with self.subTest(cause):
                self.assert_unread(content, cause)

    def test_gzip_may_expand_only_so_far(self):
        padding = gzip.compress(bytes(1 << 20)) * 64
        self.assert_unread(gzip.compress(pickle.dumps(SNAPSHOT)) + padding, "expands more than")

    def test_a_bomb_is_refused_before_its_end(self):
        """Each would unpack to 8 GiB, and so get another message at the limit on size."""
        for start, filling in [
            (HEADER, "#" * 1023 + "\n"),
            ("[", '{"name": "' + "x" * 1011 + '"},'),
        ]:
            rest = gzip.compress(filling.encode() * 4096) * 2048
            self.assert_unread(gzip.compress(start.encode()) + rest, "expands more than")

    def test_a_huge_file_is_refused_unread(self):
        path = self.file(pickle.dumps(SNAPSHOT))
        os.truncate(path, 5 << 30)
        self.assert_refused(["replay", path], "at most 4294967296 bytes")

    def test_shared_stacks_are_no_bomb(self):
        frames = FRAMES * 1000
        events = [event("alloc", address, 8, frames=frames) for address in range(1000)]
        self.assertEqual(self.sizes(pickle.dumps({"device_traces": [events]})), [8] * 1000)


@unittest.skipUnless(os.getenv("FOREBAY_PUBLIC_TRACES"), "FOREBAY_PUBLIC_TRACES is not set")
class PublicTraces(FormatTest):  # label: unthreaded
    def test_each_has_its_published_peak(self):
        folder = Path(os.environ["FOREBAY_PUBLIC_TRACES"])
        for name, live, reserved in [
            ("torch-lm-train-512.pickle", 12_426_629_128, None),
            ("torch-lm-infer-1024.pickle", 2_877_435_904, 3_204_448_256),
            ("torch-tiny-coldstart.pickle", 3_249_143_816, 3_781_165_056),
            ("torch-segments-only.pickle", 11_840_159_744, None),
            ("profiler-hta.json.gz", 6_629_508_096, None),
            ("profiler-kineto-resnet50-noaddr.json.gz", 2_791_505_408, None),
            *((f"minimalloc/{letter}.1048576.csv", 1_048_576, None) for letter in "AFK"),
        ]:
            with self.subTest(name):
                output = str(self.folder / "out.csv")
                found = self.report("convert", str(folder / name), "-o", output)
                self.assertEqual(found["peak_live_bytes"], live)
                if reserved:
                    self.assertEqual(found["recorded_peak_reserved_bytes"], reserved)
                replayed = self.report("replay", output, "--check")
                del found["trace"], found["output"]
                self.assertEqual({key: replayed[key] for key in found}, found)


if __name__ == "__main__":
    unittest.main()

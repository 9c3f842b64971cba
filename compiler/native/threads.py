"""The two ways in which machine code uses several cores: a tile each, or a share each of one loop.

A shared loop lasts microseconds, far too short to wake a thread for. So for the length of a slice
helpers spin on a mailbox at the start of the scratch memory. Shares are claimed rather than dealt:
if a helper has no core just then, the first thread does its share too.
"""

import hashlib
from collections.abc import Callable, Sequence

from .code import Code, Pointer, Value

# Words of the mailbox. FINISHED has a cache line to itself.
UNCLAIMED, JOB, HELPERS, QUIT, BACKWARDS, POINTERS, FINISHED, MAILBOX_WORDS = 0, 1, 2, 3, 4, 5, 16, 24
# Less work than this takes no longer than handing it over, even to a core that is near.
LEAST_SHARED = 10_000

DRIVER = """
define void @drive(ptr %entry, ptr %own, i64 %stride, i64 %tiles, ptr %next, ptr %shared, ptr %scratch) {
  br label %take
take:
  %tile = atomicrmw add ptr %next, i64 1 monotonic
  %left = icmp slt i64 %tile, %tiles
  br i1 %left, label %run, label %done
run:
  %offset = mul i64 %tile, %stride
  %mine = getelementptr i8, ptr %own, i64 %offset
  call void %entry(ptr %mine, ptr %shared, ptr %scratch)
  br label %take
done:
  ret void
}"""

SHARING = f"""
define void @help_once(ptr %box) {{
  %share = load atomic i64, ptr %box acquire, align 8
  %some = icmp sgt i64 %share, 0
  br i1 %some, label %claim, label %done
claim:
  %fewer = sub i64 %share, 1
  %swap = cmpxchg ptr %box, i64 %share, i64 %fewer acq_rel monotonic
  %won = extractvalue {{i64, i1}} %swap, 1
  br i1 %won, label %work, label %done
work:
  %job_at = getelementptr i64, ptr %box, i64 {JOB}
  %job = load ptr, ptr %job_at
  call void %job(ptr %box, i64 %share)
  %finished_at = getelementptr i64, ptr %box, i64 {FINISHED}
  %before = atomicrmw add ptr %finished_at, i64 1 release
  br label %done
done:
  ret void
}}

define void @help(ptr %own, ptr %shared, ptr %box) {{
  %quit_at = getelementptr i64, ptr %box, i64 {QUIT}
  br label %spin
spin:
  call void @help_once(ptr %box)
  %quit = load atomic i64, ptr %quit_at monotonic, align 8
  %stay = icmp eq i64 %quit, 0
  br i1 %stay, label %spin, label %done
done:
  ret void
}}

define void @share(ptr %box, ptr %job, i64 %helpers) {{
  %job_at = getelementptr i64, ptr %box, i64 {JOB}
  %finished_at = getelementptr i64, ptr %box, i64 {FINISHED}
  store ptr %job, ptr %job_at
  store atomic i64 0, ptr %finished_at monotonic, align 8
  store atomic i64 %helpers, ptr %box release, align 8
  call void %job(ptr %box, i64 0)
  br label %wait
wait:
  call void @help_once(ptr %box)
  %finished = load atomic i64, ptr %finished_at acquire, align 8
  %all = icmp eq i64 %finished, %helpers
  br i1 %all, label %done, label %wait
done:
  ret void
}}"""

Body = Callable[[Code, Value, Sequence[Pointer]], None]


def for_each(code: Code, count: int, work: int, pointers: Sequence[Pointer], body: Body) -> None:
    """Write `body(code, i, pointers)` for each i below `count`, in any order and on any thread.

    `work` is about the number of products in all. Every other time the loop runs backwards, to
    start on the data that the cache still holds.
    """
    box = Pointer(code.argument("scratch", "ptr"), "i64")
    box[BACKWARDS] = backwards = box[BACKWARDS] ^ 1
    if work < LEAST_SHARED:
        with code.range(count) as i:
            body(code, code.select(backwards.differs(0), count - 1 - i, i), pointers)
        return
    for position, pointer in enumerate(pointers):
        box.of("ptr")[POINTERS + position] = pointer.address
    code.line(f"call void @share({box.address}, ptr @{_job(code, count, pointers, body)}, {box[HELPERS]})")


def _job(code: Code, count: int, pointers: Sequence[Pointer], body: Body) -> str:
    """Define the function that does one share of a loop, and return its name. Equal loops get one name."""
    job = Code(code.definitions, code.width)
    box, share = Pointer(job.argument("box", "ptr"), "i64"), job.argument("share", "i64")
    theirs = [Pointer(box.of("ptr")[POINTERS + i], pointer.element) for i, pointer in enumerate(pointers)]
    shares, backwards = box[HELPERS] + 1, box[BACKWARDS].differs(0)
    first, stop = share * count / shares, (share + 1) * count / shares
    with job.range(first, stop) as i:
        body(job, job.select(backwards, first + stop - 1 - i, i), theirs)
    name = "job" + hashlib.blake2b(job.text("").encode(), digest_size=16).hexdigest()
    code.definitions |= {"share": SHARING, name: job.text(f"void @{name}(ptr %box, i64 %share) nounwind")}
    return name

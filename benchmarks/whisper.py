"""Whether Whisper's word error rate through the loader is that of a plain loop over the files.

    python -m benchmarks.whisper

It transcribes clips of a LibriSpeech folder three times: one by one, with soundfile and transformers' own
feature extractor; and with `Trainer.evaluate` in scripts/finetune_whisper.py, on 1 and on 2 ranks. It needs
`wdsaudio[transformers]`, downloads the model, and fails if a transcript differs.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from scripts.finetune_whisper import load_whisper, word_error_rate

from .corpora import REPOSITORY
from .tables import print_table


def transcribed_clips(corpus: Path, count: int) -> list[dict[str, str]]:
    """At most `count` of the clips that Whisper hears whole, from all over the corpus."""
    clips = []
    for transcripts in sorted(corpus.resolve().rglob("*.trans.txt")):
        for line in transcripts.read_text(encoding="utf-8").splitlines():
            key, text = line.split(" ", 1)
            clips.append({"key": key, "audio": str(transcripts.with_name(f"{key}.flac")), "text": text})
    clips = [clip for clip in clips if soundfile.info(clip["audio"]).duration <= 30]
    count = min(count, len(clips))
    return [clips[at * len(clips) // count] for at in range(count)]


def heard_in_plain_loop(clips: list[dict[str, str]], name: str) -> dict[str, str]:
    model, processor = load_whisper(name, "en")
    heard = {}
    for clip in clips:
        audio, rate = soundfile.read(clip["audio"], dtype="float32")
        features = processor(audio, sampling_rate=rate, return_tensors="pt").input_features
        heard[clip["key"]] = processor.decode(model.generate(features)[0], skip_special_tokens=True)
    return heard


def evaluated(manifest: Path, name: str, ranks: int) -> tuple[dict[str, str], str]:
    """What the script heard, and the rate that it printed."""
    out = manifest.with_name("run")
    command = [
        *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
        *("--standalone", "--local-addr=127.0.0.1", REPOSITORY / "scripts" / "finetune_whisper.py"),
        *(manifest, "--eval", manifest, "--out", out, "--model", name, "--epochs=0"),
    ]
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    rows = map(json.loads, (out / "transcripts.jsonl").read_text(encoding="utf-8").splitlines())
    return {row["key"]: row["heard"] for row in rows}, re.findall(r"word error rate (\S+)", printed)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--corpus",
        type=Path,
        default=REPOSITORY.parent / "shared" / "audio" / "speech" / "LibriSpeech",
        help="a LibriSpeech folder (default: ../shared/audio/speech/LibriSpeech)",
    )
    parser.add_argument("--model", default="openai/whisper-tiny", help="default: %(default)s")
    parser.add_argument("--clips", type=int, default=25, help="default: %(default)s")
    args = parser.parse_args()
    clips = transcribed_clips(args.corpus, args.clips)
    if not clips:
        parser.error(f"{args.corpus} has no .trans.txt files; name a LibriSpeech folder with --corpus")

    plain = heard_in_plain_loop(clips, args.model)
    rate = word_error_rate(list(plain.values()), [clip["text"] for clip in clips])
    results = {"a plain loop over the files": (plain, f"{rate:.2%}")}
    with tempfile.TemporaryDirectory() as folder:
        manifest = Path(folder, "clips.jsonl")
        manifest.write_text("".join(json.dumps(clip) + "\n" for clip in clips), encoding="utf-8")
        results["evaluate on 1 rank"] = evaluated(manifest, args.model, 1)
        results["evaluate on 2 ranks"] = evaluated(manifest, args.model, 2)

    print_table(
        args.model,
        ["transcribed by", "clips", "equal to the plain loop's", "word error rate"],
        [
            [name, len(heard), len(heard.items() & plain.items()), rate]
            for name, (heard, rate) in results.items()
        ],
    )
    sys.exit(any(heard != plain for heard, _ in results.values()))


if __name__ == "__main__":
    main()

"""Train a model for each spoken digit, join them, and decode strings of digits as they stream.

python examples/spoken_digits.py DATA_FOLDER
"""

import numpy as np
import soundfile
from data_folder import data_folder

import streamhmm as sh

AUDIO = sh.AudioSettings(rate=8000)
CHUNK = AUDIO.rate // 10

# Files are named digit_speaker_take.wav, and takes 0-4 are the test set.
files = sorted(data_folder("fsdd").glob("*.wav"))
test = [file for file in files if int(file.stem.split("_")[2]) < 5]
training = sorted(set(files) - set(test))

words = {}
for digit in "0123456789":
    takes = [sh.read_audio(file, AUDIO) for file in training if file.name[0] == digit]
    shape = {"emission": "mixture", "components": 8, "topology": "left-right", "end": True}
    words[digit] = sh.fit(takes, 8, **shape, max_iter=10).model.replace(audio=AUDIO)

right = 0
for file in test:
    frames = sh.read_audio(file, AUDIO)
    scores = {digit: model.log_likelihood(frames) for digit, model in words.items()}
    right += max(scores, key=scores.get) == file.name[0]
print(f"isolated: {right} of {len(test)} right")

loop = sh.join(words, penalty=140)


def recognise(samples: np.ndarray) -> list[sh.Segment]:
    features, segmenter = sh.AudioFeatures(loop.audio), sh.Segmenter(loop)
    decoder = sh.Decoder(loop, lag=50, legal=True)
    segments = []
    for at in range(0, len(samples), CHUNK):
        segments += segmenter.push(decoder.push(features.push(samples[at : at + CHUNK])).path)
    segments += segmenter.push(decoder.push(features.finish()).path)
    return segments + segmenter.push(decoder.finish().path) + segmenter.finish()


def word_errors(said: list[str], heard: list[str]) -> int:
    row = list(range(len(heard) + 1))
    for word in said:
        above, row = row, [row[0] + 1]
        for k, other in enumerate(heard):
            row.append(min(above[k] + (word != other), above[k + 1] + 1, row[k] + 1))
    return row[-1]


errors = 0
ends = np.cumsum(np.resize([3, 4, 5, 6, 7], len(test) // 5))
for string in np.split(np.random.default_rng(0).permutation(test), ends[:-1]):
    said = [file.name[0] for file in string]
    segments = recognise(np.concatenate([soundfile.read(file)[0] for file in string]))
    errors += word_errors(said, [segment.label for segment in segments])
print(f"strings: {errors} word errors in {len(test)} words")
print(f"the last string, {' '.join(said)}, was heard as:")
for segment in segments:
    print(f"  {segment.label}  {segment.start_seconds:.2f} to {segment.end_seconds:.2f} s")

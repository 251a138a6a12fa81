"""Recognise the phases of a Timed Up and Go test from a phone, for people not trained on.

python examples/activity.py [DATA_FOLDER]
"""

import numpy as np
import pandas as pd
from data_folder import data_folder

import streamhmm as sh

ACCELEROMETER = ["x_acc", "y_acc", "z_acc"]
GYROSCOPE = ["x_gyro", "y_gyro", "z_gyro"]
WINDOW = 50  # rows, about half a second
LAG = 100


def averaged(table: pd.DataFrame) -> pd.DataFrame:
    return table.rolling(WINDOW, min_periods=1, center=True).mean()


def features(table: pd.DataFrame) -> pd.DataFrame:
    """Measures of motion that do not depend on how the phone lies in the pocket."""
    force, spin = table[ACCELEROMETER], table[GYROSCOPE].to_numpy()
    gravity = averaged(force).to_numpy()
    up = gravity / np.linalg.norm(gravity, axis=1, keepdims=True)
    sizes = {"jolt": force - gravity, "tilting": np.cross(spin, up)}
    motion = pd.DataFrame({name: np.linalg.norm(size, axis=1) for name, size in sizes.items()})
    motion["turning"] = (spin * up).sum(axis=1)
    return np.log(averaged(motion).abs() + 0.05)


subjects: dict[str, list[pd.DataFrame]] = {}
for path in sorted(data_folder("tug").glob("s*.csv")):
    subjects.setdefault(path.name.split("_")[0], []).append(pd.read_csv(path))

right: list[bool] = []
for subject, held_out in subjects.items():
    train = [table for other in subjects if other != subject for table in subjects[other]]
    labels = [table["label"] for table in train]
    model = sh.fit([features(table) for table in train], labels=labels).model

    first = len(right)
    for table in held_out:
        decoder = sh.Decoder(model, lag=LAG)
        states = np.concatenate([decoder.push(features(table)).path, decoder.finish().path])
        right.extend(np.array(model.state_names)[states] == table["label"])
    print(f"{subject} held out: {np.mean(right[first:]):.1%}")

everyone = pd.concat(table["label"] for tables in subjects.values() for table in tables)
print(f"always the commonest phase: {everyone.value_counts(normalize=True).max():.1%}")
print(f"all {len(right)} rows: {np.mean(right):.1%}")

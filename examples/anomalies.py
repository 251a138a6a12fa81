"""Raise an alarm when a machine's temperature is more surprising than it has ever been.

python examples/anomalies.py [DATA_FOLDER]
"""

import json

import pandas as pd
from data_folder import data_folder

import streamhmm as sh

FILE = "machine_temperature_system_failure.csv"
HOUR = 12  # frames
DAY = 24 * HOUR
WEEK = 7 * DAY

folder = data_folder("nab")
table = pd.read_csv(folder / FILE, parse_dates=["timestamp"])
values = table["value"].to_numpy()

# Each day is judged by a model of the days before it, against the worst hour among them.
model = sh.fit(values[:WEEK], n_states=5).model
surprising: list[int] = []
for today in range(WEEK, len(values), DAY):
    model = sh.fit(values[:today], init=model).model
    surprise = sh.Decoder(model).push(values[: today + DAY]).surprise
    hourly = pd.Series(surprise).rolling(HOUR).mean()
    surprising.extend(hourly.index[hourly > hourly[:today].max()])

# Frames over the threshold make one alarm until a day passes without any.
over = table["timestamp"][surprising]
alarms = over[~(over.index.to_series().diff() <= DAY)]

# The labels are read only now, to mark the alarms.
windows = json.loads((folder / "combined_windows.json").read_text())[f"realKnownCause/{FILE}"]
inside = pd.DataFrame([over.between(start, stop) for start, stop in windows])
raised = inside[alarms.index]
for frame, time in alarms.items():
    print(time, "in a window" if raised[frame].any() else "false")
print(f"windows with an alarm: {raised.any(axis=1).sum()} of {len(windows)}")
print(f"false alarms: {(~raised.any()).sum()} in {(len(table) - WEEK) / DAY:.0f} days")
print(
    f"frames over the threshold: {inside.any().sum()} in windows, {(~inside.any()).sum()} outside"
)

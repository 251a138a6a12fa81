"""Tell whether an office is occupied, minute by minute, from its sensors.

python examples/occupancy.py [DATA_FOLDER]
"""

import numpy as np
import pandas as pd
from data_folder import data_folder

import streamhmm as sh

SENSORS = ["Temperature", "Humidity", "Light", "CO2"]
LAG = 10

folder = data_folder("occupancy")
train, test = (pd.read_csv(folder / name) for name in ("datatraining.txt", "datatest.txt"))
truth = test["Occupancy"].to_numpy()

model = sh.fit(train[SENSORS], labels=train["Occupancy"], covariance="full").model

decoder = sh.Decoder(model, lag=LAG)
live, tail = decoder.push(test[SENSORS]), decoder.finish()
answers = {
    "always empty": np.zeros_like(truth),
    "at once": live.filtered.argmax(axis=1),
    f"{LAG} minutes late": np.concatenate([live.path, tail.path]),
}
print(f"trained on {len(train)} minutes, tested on {len(test)}")
for name, states in answers.items():
    print(f"{name}: {np.mean(states == truth):.1%}")

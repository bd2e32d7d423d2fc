"""The data for each kind of workload."""

from typing import Any

import workload
from data import Data
from dense_data import MlpPrediction, ProductOperands
from published_data import Pictures, Prompts, Sentences
from task_data import Openings, Questions, Speech
from training_data import Cipher, GaussianClusters, Ratings, SteadySignals, Textures

DATA: dict[workload.Kind, type[Data[Any]]] = {
    workload.TRAIN_MLP: GaussianClusters,
    workload.TRAIN_CONVNET: Textures,
    workload.TRAIN_GPT: Cipher,
    workload.TRAIN_LSTM: SteadySignals,
    workload.TRAIN_RECOMMENDER: Ratings,
    workload.PREDICT_MLP: MlpPrediction,
    workload.PREDICT_RESNET: Pictures,
    workload.PREDICT_BERT: Sentences,
    workload.EMBED: Questions,
    workload.TRANSCRIBE: Speech,
    workload.GENERATE_GPT2: Prompts,
    workload.GENERATE_LLAMA: Openings,
    workload.MATMUL: ProductOperands,
}

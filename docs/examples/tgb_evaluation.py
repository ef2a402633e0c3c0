"""Trains on a TGB 2.0 knowledge graph, and lets TGB's own evaluator judge the test split, single-step.

Run it as: pip install py-tgb && python tgb_evaluation.py tkgl-smallpedia RUN
"""

import sys

import numpy as np
import pandas as pd
from tgb.linkproppred.dataset import LinkPropPredDataset
from tgb.linkproppred.evaluate import Evaluator

import wgpnn_fast

BATCH = 256


def main(dataset, run, **settings):
    source, target, kind, time = (
        dataset.full_data[name] for name in ("sources", "destinations", "edge_type", "timestamps")
    )
    step = np.unique(time, return_inverse=True)[1]
    split = np.select([dataset.train_mask, dataset.val_mask], ["train", "valid"], "test")
    table = pd.DataFrame(
        {"subject": source, "relation": kind, "object": target, "time": step, "split": split}
    )
    # TGB lists each fact's inverse too, as relation + R. A run adds its own in the same way.
    relations = dataset.num_rels // 2
    events = wgpnn_fast.read_events(table[kind < relations], date_format="number", time_unit=1)
    forecaster = wgpnn_fast.train(events, out=run, **settings)

    # TGB's ids are the run's names. These arrays turn them into the run's ids.
    entity_id = np.argsort(np.array(forecaster.entities, int))
    relation_id = np.argsort(np.array(forecaster.relations, int))
    relation_id = np.concatenate((relation_id, relation_id + relations))
    queries = np.column_stack((entity_id[source], relation_id[kind], step))

    dataset.load_test_ns()
    evaluator, reciprocal_ranks = Evaluator(dataset.name), []
    test = np.flatnonzero(dataset.test_mask)
    for rows in np.split(test, range(BATCH, len(test), BATCH)):
        negatives = dataset.negative_sampler.query_batch(source[rows], target[rows], time[rows], kind[rows])
        all_scores = forecaster.score(queries[rows], candidates=entity_id)
        for scores, true, false in zip(all_scores, target[rows], negatives, strict=True):
            judged = {"y_pred_pos": scores[[true]], "y_pred_neg": scores[false], "eval_metric": ["mrr"]}
            reciprocal_ranks.append(evaluator.eval(judged)["mrr"])
    mrr = float(np.mean(reciprocal_ranks))
    print(f"{dataset.name}: test MRR {mrr:.4f}")
    return mrr


if __name__ == "__main__":
    main(LinkPropPredDataset(sys.argv[1]), sys.argv[2])

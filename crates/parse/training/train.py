"""Trains the main-content model. See README.md."""

import argparse
import json
import struct
import tempfile
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
from corpus import Floats, Page, inspect_pages, label_blocks, load_labelled_pages, load_manual_pages, score_markdown
from numpy.typing import NDArray
from scipy import optimize, sparse, special

# These must equal the values in src/dom/content/.
SLOT_COUNT = 1 << 16
WEIGHT_SCALE = 32
TREE_DEPTH = 6
RETENTION_BIAS = 3.0
MIN_CONTEXT_PROBABILITY = 0.02
CONTEXT_FEATURE_COUNT = 33

STACKING_FOLD_COUNT = 3
VALIDATION_FOLD_COUNT = 4
# A word gets a weight only if this many sites use it, so that the model cannot memorise a site.
MIN_SITES_PER_SLOT = 5
# A block with less weight is sampled in proportion to its weight.
MIN_SAMPLE_WEIGHT = 0.006
BLOCK_TREE_COUNT = 60
CONTEXT_TREE_COUNT = 140
FOREST_PARAMETERS = {
    "objective": "cross_entropy",
    "max_depth": TREE_DEPTH,
    "num_leaves": 40,
    "min_sum_hessian_in_leaf": 0.6,
    "lambda_l2": 5.0,
    "feature_fraction": 0.3,
    "max_bin": 63,
    "boost_from_average": False,
    "force_col_wise": True,
    "num_threads": 1,
    "deterministic": True,
    "verbose": -1,
}
EMPTY_FOREST = struct.pack("<I", 0)


@dataclass
class Example:
    """A sample of the blocks of one page."""

    page: Page
    block_count: int
    block_indexes: NDArray[np.intp]
    labels: Floats
    weights: Floats
    # Blocks by regions: 1 where the region contains the block.
    ancestors: Any
    # Regions by slots, and blocks by slots.
    label_slots: Any
    word_slots: Any


@dataclass(frozen=True)
class Model:
    lexicon: bytes = bytes(3 * SLOT_COUNT)
    block_forest: bytes = EMPTY_FOREST
    context_forest: bytes = EMPTY_FOREST

    def to_bytes(self) -> bytes:
        return self.lexicon + self.block_forest + self.context_forest


def build_matrix(rows: Sequence[Sequence[int]], column_count: int, exponent: float) -> Any:
    """A sparse matrix with the value `len(row) ** exponent` in the columns that each row lists."""
    lengths = np.array([len(row) for row in rows], np.intp)
    values = np.repeat(np.maximum(lengths, 1).astype(np.float32) ** exponent, lengths)
    columns = np.array([column for row in rows for column in row], np.int32)
    return sparse.csr_matrix((values, columns, np.concatenate([[0], np.cumsum(lengths)])), (len(rows), column_count))


def build_example(page: Page, layout: dict[str, Any], generator: np.random.Generator) -> Example:
    regions, blocks = layout["regions"], layout["blocks"]
    labels, weights = label_blocks([text for _, _, text in blocks], page.main_content)
    indexes = np.flatnonzero(generator.random(len(blocks)) * MIN_SAMPLE_WEIGHT < weights)
    columns: dict[int, int] = {}
    paths: list[list[int]] = []
    for index in indexes:
        paths.append([])
        region = blocks[index][0]
        while region:
            if regions[region][1]:
                paths[-1].append(columns.setdefault(region, len(columns)))
            region = regions[region][0]
    return Example(
        page,
        len(blocks),
        indexes,
        labels[indexes],
        np.maximum(weights[indexes], MIN_SAMPLE_WEIGHT),
        build_matrix(paths, len(columns), 0),
        build_matrix([regions[region][1] for region in columns], SLOT_COUNT, -0.5),
        build_matrix([blocks[index][1] for index in indexes], SLOT_COUNT, -0.5),
    )


def fit_weights(
    examples: Sequence[Example], matrices: list[Any], penalty: float, get_loss: Callable[[Any], tuple[float, Any]]
) -> NDArray[np.int8]:
    """Minimises `get_loss`, which maps the score of each row of `matrices` to a loss and its gradient."""
    slots_by_site = defaultdict(list)
    for example, matrix in zip(examples, matrices, strict=True):
        slots_by_site[example.page.site].append(matrix.indices)
    site_slots = np.concatenate([np.unique(np.concatenate(slots)) for slots in slots_by_site.values()])
    slots = np.flatnonzero(np.bincount(site_slots, minlength=SLOT_COUNT) >= MIN_SITES_PER_SLOT)
    design = sparse.vstack(matrices, format="csr")[:, slots]

    def evaluate(weights: Any) -> tuple[float, Any]:
        loss, gradient = get_loss(design @ weights.astype(np.float32))
        return loss + penalty * (weights @ weights) / 2, design.T @ gradient + penalty * weights

    result = optimize.minimize(evaluate, np.zeros(len(slots)), jac=True, method="L-BFGS-B", options={"maxiter": 25})
    quantised = np.zeros(SLOT_COUNT, np.int8)
    quantised[slots] = np.clip(np.round(result.x * WEIGHT_SCALE), -127, 127)
    return quantised


def fit_lexicon(examples: Sequence[Example]) -> bytes:
    labels = np.concatenate([example.labels for example in examples])
    weights = np.concatenate([example.weights for example in examples])
    ancestors = sparse.block_diag([example.ancestors for example in examples], format="csr")

    def get_logistic_loss(scores: Any) -> tuple[float, Any]:
        return weights @ (np.logaddexp(0, scores) - labels * scores), weights * (special.expit(scores) - labels)

    def get_sum_loss(scores: Any) -> tuple[float, Any]:
        loss, gradient = get_logistic_loss(ancestors @ scores)
        return loss, ancestors.T @ gradient

    def get_retention_loss(scores: Any) -> tuple[float, Any]:
        """A block is content if none of its ancestors is cut out."""
        log_probabilities = ancestors @ -np.logaddexp(0, -scores - RETENTION_BIAS) - 0.02
        complements = -np.expm1(log_probabilities)
        loss = -weights @ (labels * log_probabilities + (1 - labels) * np.log(complements))
        gradient = weights * ((1 - labels) * (1 - complements) / complements - labels)
        return loss, (ancestors.T @ gradient) * special.expit(-scores - RETENTION_BIAS)

    label_slots = [example.label_slots for example in examples]
    label_weights = [
        fit_weights(examples, label_slots, 1.0, get_sum_loss),
        fit_weights(examples, label_slots, 0.15, get_retention_loss),
    ]
    word_weights = fit_weights(examples, [example.word_slots for example in examples], 0.15, get_logistic_loss)
    return np.stack(label_weights, axis=1).tobytes() + word_weights.tobytes()


def serialise_tree(root: dict[str, Any]) -> bytes:
    """Pads the tree to its full depth: both children of a padding node lead to the same value."""
    leaf_count = 1 << TREE_DEPTH
    features, thresholds, leaves = (
        np.zeros(leaf_count, np.uint8),
        np.zeros(leaf_count, "<f4"),
        np.zeros(leaf_count, "<f4"),
    )
    pending = [(1, root)]
    while pending:
        index, node = pending.pop()
        if index >= leaf_count:
            leaves[index - leaf_count] = node["leaf_value"]
        else:
            features[index], thresholds[index] = node.get("split_feature", 0), node.get("threshold", 0)
            pending += [(2 * index, node.get("left_child", node)), (2 * index + 1, node.get("right_child", node))]
    return features.tobytes() + thresholds.tobytes() + leaves.tobytes()


def fit_forest(examples: Sequence[Example], features: Sequence[Floats], uses_context: bool) -> bytes:
    rows = np.concatenate(features)
    labels = np.concatenate([example.labels for example in examples])
    weights = np.concatenate([example.weights for example in examples])
    if uses_context:
        # The first context feature is the block's own first-stage probability.
        is_candidate = rows[:, -CONTEXT_FEATURE_COUNT] >= MIN_CONTEXT_PROBABILITY
        rows, labels, weights = rows[is_candidate], labels[is_candidate], weights[is_candidate]
    else:
        rows = rows[:, :-CONTEXT_FEATURE_COUNT]
    tree_count, learning_rate = (CONTEXT_TREE_COUNT, 0.06) if uses_context else (BLOCK_TREE_COUNT, 0.16)
    parameters = {**FOREST_PARAMETERS, "learning_rate": learning_rate, "bin_construct_sample_cnt": 20_000}
    booster = lightgbm.train(parameters, lightgbm.Dataset(rows, labels, weight=weights), tree_count)
    trees = booster.dump_model()["tree_info"]
    return struct.pack("<I", len(trees)) + b"".join(serialise_tree(tree["tree_structure"]) for tree in trees)


@dataclass
class Trainer:
    inspector: Path
    directory: Path

    def inspect_pages(self, output_kind: str, model: Model, pages: Sequence[Page]) -> list[bytes]:
        path = self.directory / "model.bin"
        path.write_bytes(model.to_bytes())
        return inspect_pages(self.inspector, output_kind, path, pages)

    def build_examples(self, pages: Sequence[Page]) -> list[Example]:
        generator = np.random.default_rng(0)
        layouts = zip(pages, map(json.loads, self.inspect_pages("layout", Model(), pages)), strict=True)
        return [
            build_example(page, layout, generator) for page, layout in layouts if layout["blocks"] and page.main_content
        ]

    def compute_features(self, model: Model, examples: Sequence[Example]) -> list[Floats]:
        outputs = self.inspect_pages("features", model, [example.page for example in examples])
        return [
            np.frombuffer(output, "<f4").reshape(example.block_count, -1)[example.block_indexes]
            for example, output in zip(examples, outputs, strict=True)
        ]

    def train_model(self, examples: Sequence[Example]) -> Model:
        """Each stage learns from scores that the stage before it gave to sites that it had not seen."""
        indexes = range(STACKING_FOLD_COUNT)
        folds = [[one for one in examples if one.page.get_fold(len(indexes), "stacking") == index] for index in indexes]

        def join_folds(items_by_fold: list[list[Any]], excluded_index: int | None = None) -> list[Any]:
            return [item for index in indexes if index != excluded_index for item in items_by_fold[index]]

        models = [Model(fit_lexicon(join_folds(folds, index))) for index in indexes]
        features = list(map(self.compute_features, models, folds))
        block_forest = fit_forest(join_folds(folds), join_folds(features), False)
        for index in indexes:
            forest = fit_forest(join_folds(folds, index), join_folds(features, index), False)
            models[index] = replace(models[index], block_forest=forest)
        features = list(map(self.compute_features, models, folds))
        return Model(fit_lexicon(examples), block_forest, fit_forest(join_folds(folds), join_folds(features), True))

    def train_validation_model(self, examples: Sequence[Example], fold: int) -> Model:
        return self.train_model([one for one in examples if get_validation_fold(one.page) != fold])


def get_validation_fold(page: Page) -> int:
    return page.get_fold(VALIDATION_FOLD_COUNT, "validation")


def print_scores(results: Sequence[tuple[Page, str]]) -> None:
    scores = defaultdict(list)
    for page, markdown in results:
        score = score_markdown(markdown, page.main_content)
        for name in ["manual"] if page.page_type == "manual" else [page.page_type, "all"]:
            scores[name].append(score)
    for name, values in sorted(scores.items()):
        precision, recall, f1 = np.mean(values, axis=0)
        print(f"{name:14} pages={len(values):<5} f1={f1:.3f} precision={precision:.3f} recall={recall:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inspector", type=Path, help="the inspect_pages example, built with optimisation")
    parser.add_argument("dataset", type=Path, help="JSON Lines with id, url, page_type, html and main_content")
    action = parser.add_mutually_exclusive_group(required=True)
    action.add_argument("--output", type=Path, help="train on all pages, and write the model to this file")
    action.add_argument("--validate", action="store_true", help="cross-validate by site")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        trainer = Trainer(arguments.inspector, Path(directory))
        pages = [*load_labelled_pages(arguments.dataset, trainer.directory), *load_manual_pages()]
        examples = trainer.build_examples(pages)
        if arguments.output:
            arguments.output.write_bytes(trainer.train_model(examples).to_bytes())
            return
        results: list[tuple[Page, str]] = []
        for fold in range(VALIDATION_FOLD_COUNT):
            held_out = [page for page in pages if get_validation_fold(page) == fold]
            outputs = trainer.inspect_pages("markdown", trainer.train_validation_model(examples, fold), held_out)
            results += zip(held_out, map(bytes.decode, outputs), strict=True)
        print_scores(results)


if __name__ == "__main__":
    main()

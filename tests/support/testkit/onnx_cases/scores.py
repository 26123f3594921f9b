"""Einsum, determinants, rankings, losses and counts of n-grams."""

from testkit.onnx_cases.sketch import case


@case("Einsum")
def einsum(d):
    sizes, batches = dict(zip("ijkA", d.numbers(4, 1, 3), strict=True)), d.shape(0, 2)
    terms, operands = [], []
    for _ in range(d.randint(1, 3)):
        labels = d.choices(list(sizes), k=d.randint(0, 3))
        shape, at = [sizes[label] for label in labels], d.randint(0, len(labels))
        if batches:
            labels.insert(at, "...")
            shape[at:at] = [1 if d.chance(0.3) else size for size in batches]
        terms.append("".join(labels))
        operands.append(d.data(shape, least=-1, most=1))
    equation = ", ".join(terms)
    if d.chance(0.7):
        used = [label for label in sizes if label in equation]
        kept = "".join(d.sample(used, d.randint(0, len(used))))
        equation += f" -> {kept}..." if batches else f" -> {kept}"
    d.node(*operands, equation=equation)


@case("Det")
def determinant(d):
    order = d.choice([1, 2, 3, 6])
    x = d.values([3, order, order], least=-1, most=1)
    x[0, 0, 0], x[1, :, 0] = 0, 0  # one needs an exchange of rows, and one is singular
    d.node(d.either(x))


@case("TopK")
def top_k(d):
    shape = d.shape(1, 3)
    axis = d.randrange(len(shape))
    count, settings = d.randint(1, shape[axis]), d.sometimes(largest=0)
    operands = [d.data(shape)] if d.has("k") else [d.data(shape), d.constant([count])]
    settings |= {"k": count} if d.has("k") else {}
    d.node(*operands, outputs=2, axis=d.signed(axis, len(shape)), **settings)


@case("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(d):
    rest, ignored = d.shape(0, 2), d.choice([None, 1, -100])
    labels = d.rng.integers(0, 4, (5, *rest))
    labels[0], labels[1] = 0, 2 if ignored is None else ignored
    weights = d.data([4], least=0.5, most=2) if d.chance() else ""
    settings = {"reduction": d.choice(["none", "sum", "mean"]), "ignore_index": ignored}
    d.node(d.data([5, 4, *rest], least=-1, most=0), d.either(labels), weights, **settings)


@case("TfIdfVectorizer")
def count_ngrams(d):
    least = d.randint(1, 2)
    d.node(
        d.data(d.choice([[9], [2, 7], [2]]), least=0, most=2),
        mode=d.choice(["TF", "IDF", "TFIDF"]),
        min_gram_length=least,
        max_gram_length=d.randint(least, 3),
        max_skip_count=d.randint(0, 2),
        pool_int64s=[0, 2, 0, 1, 2, 2, 1, 0, 2],
        ngram_counts=[0, 2, 6],
        ngram_indexes=d.sample(range(5), 5),
        **d.sometimes(weights=[d.random() for _ in range(5)]),
    )

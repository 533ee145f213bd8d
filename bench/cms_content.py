"""Seeded, varied content for the CMS benchmark."""

import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


@dataclass(frozen=True)
class Article:
    title: str
    paragraphs: list[str]
    category: str
    tags: list[str]
    comments: list[str]
    author: str
    published_at: datetime
    revision_count: int
    # The indexes of the articles that it links to.
    linked_indexes: list[int]


def generate_articles(count: int) -> list[Article]:
    """Returns `count` articles with distinct titles, oldest first. About a tenth have only one sentence."""
    generator = random.Random(1)
    words = sorted({"".join(generator.choices(SYLLABLES, k=generator.randint(2, 4))) for _ in range(6000)})
    generator.shuffle(words)
    categories, tags, authors, title_words = words[:12], words[12:52], words[52:56], words[56:]

    def generate_sentences(sentence_count: int) -> str:
        sentences = (" ".join(generator.choices(words, k=generator.randint(5, 16))) for _ in range(sentence_count))
        return " ".join(f"{sentence.capitalize()}." for sentence in sentences)

    def generate_article(index: int) -> Article:
        sentence_counts = [generator.randint(2, 6) for _ in range(generator.randint(2, 7))]
        return Article(
            title=" ".join([title_words[index], *generator.choices(words, k=generator.randint(0, 3))]).capitalize(),
            paragraphs=[generate_sentences(n) for n in ([1] if generator.random() < 0.1 else sentence_counts)],
            category=generator.choice(categories).capitalize(),
            tags=generator.sample(tags, generator.randint(0, 3)),
            comments=[generate_sentences(2) for _ in range(generator.choice([0, 0, 0, 1, 2, 5]))],
            author=generator.choice(authors).capitalize(),
            published_at=datetime(2022, 1, 1, tzinfo=UTC)
            + timedelta(days=2 * index, minutes=generator.randrange(1440)),
            revision_count=generator.choice([1, 1, 2, 3]),
            linked_indexes=generator.sample(range(count), generator.randint(0, 4)),
        )

    return [generate_article(index) for index in range(count)]

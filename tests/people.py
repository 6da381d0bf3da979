"""Made-up people, and the same people as a careless clerk would enter them again."""

import random

SYLLABLES = [a + b for a in "bdfghklmnprstvz" for b in ("a", "e", "i", "o", "u", "an", "er", "il")]


def people(count, seed=0):
    chance = random.Random(seed)

    def words(size):
        return ["".join(chance.choices(SYLLABLES, k=3)).title() for _ in range(size)]

    first, last, towns = words(count // 4 + 2), words(count // 2 + 2), words(12)
    names = sorted({f"{chance.choice(first)} {chance.choice(last)}" for _ in range(2 * count)})
    return [
        {
            "name": name,
            "street": f"{chance.randrange(1, 200)} {chance.choice(last)} Road",
            "town": chance.choice(towns),
            "born": chance.randrange(1940, 2005),
        }
        for name in chance.sample(names, count)
    ]


def mistyped(rows, seed=0):
    chance = random.Random(seed)

    def entered(row):
        column = chance.choice(["name", "street"])
        at = chance.randrange(4, len(row[column]))
        return row | {column: row[column][:at] + row[column][at + 1 :], "town": row["town"].upper()}

    return list(map(entered, rows))


def as_csv(rows):
    lines = [rows[0], *(row.values() for row in rows)]
    return "".join(",".join(map(str, line)) + "\n" for line in lines)


def appointed(rows):
    """Every sixth person has the day, the term and the sponsor of the one before."""

    def term(at):
        day = f"{1850 + at % 149}-{1 + at % 12:02}-{1 + at % 28:02}"
        end = f"{2000 + at % 23}-{1 + at % 11:02}-{1 + at % 27:02}"
        sponsor = rows[at % 9]["street"].split()[1]
        return {"sponsor": sponsor, "term": f"{day} to {end}", "start": day, "end": end}

    return [{"name": row["name"]} | term(at - (at % 6 == 1)) for at, row in enumerate(rows)]

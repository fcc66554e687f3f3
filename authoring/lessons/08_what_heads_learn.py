# %% [markdown] tags=["title"]
# # 08 · What heads learn
#
# > Mrs Okafor fed the hungry cat (twice), and the cat thanked Mrs O ...
#
# **GPT-2 has 144 heads, and nobody told any of them what to do. What do they do?**

# %% [markdown]
# We will find out in three steps, each harder to fool than the last. First **look** at the patterns, to get
# ideas. Then **score** every head, to turn an idea into a number. Then **intervene**: take the heads
# away, and see whether the model misses them.
#
# *After this lesson (about 50 minutes) you can find the heads that do a given job, and tell a finding from
# a coincidence.*

# %% tags=["seed"]
from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from course_utils import visuals as show
from course_utils.exercises import check, claim, recall
from course_utils.experiments import ROLES, hunt
from course_utils.models import Model, load_model

SEED = 0
induction_score = recall("induction_score")

# %% [markdown]
# ## Look
#
# The next cell loads GPT-2, which is a **download of 548 MB** if you have not run lesson 07.
#
# Then comes the **atlas**. Each thumbnail is one head's pattern, with a row of thumbnails for each block.
# Click one to pin it. Point at a token under the large picture to see whom it reads. Tab, the arrow
# keys and Enter do the same.

# %% [markdown] tags=["predict"]
# > **Predict.** How many different *kinds* of pattern will you see among the 144? Two or three? Dozens?

# %%
gpt2 = load_model("gpt2", attention=recall("attention"))
sentence = "Mrs Okafor fed the hungry cat (twice), and the cat thanked Mrs Okafor"
show.atlas(gpt2, sentence, head=(5, 5))

# %% [markdown]
# Take a few minutes to browse, and try to find each of these.
#
# 1. A dark first column, and little else. That is the attention sink of lesson 07: a head with nothing to say here.
# 2. A line just under the diagonal. Each token reads the one before it.
# 3. A short line far below the diagonal, at the second "Mrs Okafor". There are two kinds. Point at the
#    second "ka" in head 3.0, and then in head 5.5. What is the difference?
#
# The eye is good at noticing, and bad at counting. It also sees one sentence at a time.
#
# ## Score
#
# A **head score** is the weight that a head puts where some rule says it should, on average. It is 1 for a head that
# follows the rule perfectly. You wrote one in lesson 04, and here are two more.
#
# | Score | In `A B C A B C`, the second `B` should read |
# |:--|:--|
# | previous token | the `A` just before it |
# | duplicate token | the first `B` |
# | induction | the first `C`, which is what came next last time |
#
# ### Exercise: the previous-token score
#
# `t.diagonal()` gives a table's main diagonal, and `t.diagonal(offset)` one that is `offset` columns to the right of
# it. You will not need `tokens`. It is there so that all three scores are called in the same way.

# %% tags=["exercise"]
from course_utils.core import previous_token_score

# %% [markdown] tags=["hints"]
# - You want `pattern[1, 0]`, `pattern[2, 1]`, `pattern[3, 2]` and so on.
# - They lie on one diagonal, which is to the *left* of the main one. An offset can be negative.

# %% [markdown]
# ### Exercise: the duplicate-token score
#
# `tokens[:, None] == tokens[None, :]` is a table that is True where a query and a key are the same
# token, and `.tril(-1)` keeps the part below the diagonal. If a token has several earlier copies, add up the weights on all of them.

# %% tags=["exercise"]
from course_utils.core import duplicate_token_score

# %% [markdown] tags=["hints"]
# - Multiply the pattern by that table, and add up. That is the total weight on earlier copies.
# - Divide by the number of rows of the table that have any True in them: `.any(dim=1).sum()`.

# %% [markdown]
# Which text should we score on? In English, "the token before" and "the adjective of this noun" are often
# the same token, so a score could not tell them apart. We take meaning away altogether: 50 random tokens, and then
# the same 50 again. To use the repeat, a head can go only by position, or by which token is which.

# %% tags=["varies"]
torch.manual_seed(SEED)
halves = torch.randint(1000, 20000, (11, 50))  # ordinary words and pieces of words
texts = torch.cat([halves, halves], dim=1)
finding, testing = texts[:3], texts[3:]  # the last eight are kept back for later
print(gpt2.decode(finding[0, :8]), "...")


# %%
def score_every_head(model: Model, score: Callable) -> Tensor:
    """-> (block, head)"""
    tables = [
        [
            [float(score(pattern, tokens)) for pattern in block]
            for block in model.patterns(tokens)
        ]
        for tokens in finding
    ]
    return torch.tensor(tables).mean(dim=0)


def best(table: Tensor, n: int) -> list[tuple[int, int]]:
    return [divmod(int(index), 12) for index in table.flatten().topk(n).indices]


def names(heads: list[tuple[int, int]]) -> str:
    return ", ".join(f"{block}.{head}" for block, head in heads)


# %% [markdown] tags=["predict"]
# > **Predict.** In lesson 04 the induction head needed a previous-token head to run before it. So which blocks
# > will each kind be in?

# %% tags=["varies"]
scores = {
    "induction": score_every_head(gpt2, induction_score),
    "previous token": score_every_head(gpt2, previous_token_score),
    "duplicate token": score_every_head(gpt2, duplicate_token_score),
}


def map_of(score: str) -> show.Picture:
    title = f"A few heads score highly for {score}, led by {names(best(scores[score], 3))}"
    return show.head_map(scores[score], title, unit="score")


show.explore(map_of, score=list(scores))

# %% tags=["varies"]
leaders = {
    name: {place: f"{names([h])} ({table[h]:.2f})" for place, h in enumerate(best(table, 6), 1)}
    for name, table in scores.items()
}
show.table(leaders, "best heads")

# %% tags=["varies"]
induction = best(scores["induction"], 5)
duplicate = best(scores["duplicate token"], 3)
previous = best(scores["previous token"], 6)

five = [(5, 1), (5, 5), (6, 9), (7, 2), (7, 10)]
claim(f"The five best induction heads are {names(five)}.", sorted(induction) == five)
claim("The best duplicate-token heads are 0.5 and 3.0.", set(duplicate[:2]) == {(0, 5), (3, 0)})
claim("The best previous-token head is 4.11.", previous[0] == (4, 11))
claim("It is almost perfect.", scores["previous token"][4, 11], above=0.95)

# %% [markdown]
# Head 4.11 is in block 4, and the induction heads begin in block 5, straight after it. Duplicate-token heads can
# be as early as block 0, because matching a token with itself needs nothing from an earlier head.
#
# Go back to the atlas, and choose *Sort by: induction*. It uses these same scores, on the text that you type.
#
# ## Intervene
#
# A pattern shows where a head looks. It does not show that anything uses what the head brings back. For that we **ablate** the
# head, which is the usual word for lesson 04's "cut". `gpt2.without(heads)` is GPT-2 with those heads' blends set to zero. (You will write that
# yourself in the next lesson.)
#
# Our groups are the five best induction heads, the three best duplicate-token heads (two strong and a weak one), and the six best previous-token heads.
# We measure the loss on the second half of the texts that we kept back. A model that copies perfectly scores
# 0, and one that cannot copy at all scores about 11, the log of 50,257. But removing *any* heads might hurt. So each group gets a
# **control**: the same number of heads, from the same blocks, that are in none of our groups.


# %%
def loss_on_repeat(model: Model) -> float:
    losses = [cross_entropy(model.logits(tokens)[50:-1], tokens[51:]) for tokens in testing]
    return float(sum(losses) / len(losses))


def controls_for(heads: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """For each head, the next one along in its block that is not spoken for."""
    chosen = []
    for block, head in heads:
        while (block, head) in induction + duplicate + previous + chosen:
            head = (head + 1) % 12
        chosen.append((block, head))
    return chosen


# %% [markdown] tags=["predict"]
# > **Predict.** In lesson 04, cutting the previous-token head broke the circuit. What will happen to GPT-2
# > without 4.11? (About 20 seconds.)

# %% tags=["varies"]
groups = {
    "5 induction heads": induction,
    "3 duplicate-token heads": duplicate,
    "head 4.11 alone": previous[:1],
    "6 previous-token heads": previous,
}
loss = {"nothing": loss_on_repeat(gpt2)}
for name, heads in groups.items():
    loss[name] = loss_on_repeat(gpt2.without(heads))
    loss[f"control for {name}"] = loss_on_repeat(gpt2.without(controls_for(heads)))
show.bars(
    loss,
    "Copying suffers when a whole group goes, and not when 4.11 goes alone",
    x="loss on the repeat, without these heads",
)

# %% tags=["varies"]
against_control = {name: loss[name] / loss[f"control for {name}"] for name in groups}
for name, times in [("5 induction", 8), ("3 duplicate-token", 1.5), ("6 previous-token", 1.1)]:
    claim(
        f"The {name} heads matter more than their control.",
        against_control[f"{name} heads"],
        above=times,
    )
claim("Losing 4.11 alone costs little.", loss["head 4.11 alone"] - loss["nothing"], below=0.2)

# %% [markdown]
# The induction heads pass the test: five heads of 144 do much of the copying. The other two groups beat their controls by
# far less, and by how much depends on the texts (try another `SEED`). And 4.11, the cleanest head in the whole
# model, is hardly missed! Is it not part of the circuit after all?
#
# The previous-token map has a clue: several other heads do the same job, less tidily. Those that come early enough may be covering
# for it. If so, the induction heads should lose their way only when the others go too, and 4.11 should matter most when it is the last one left.

# %% tags=["varies"]
cuts = {
    "nothing": [],
    "4.11": previous[:1],
    "the other five": previous[1:],
    "all six": previous,
    "control for all six": controls_for(previous),
}
aim = {}
for name, heads in cuts.items():
    table = score_every_head(gpt2.without(heads), induction_score)
    aim[name] = sum(table[head] for head in induction) / len(induction)
show.bars(
    aim,
    "The previous-token heads cover for each other",
    x="the induction heads' mean score, without these heads",
    limit=1,
)

# %% tags=["varies"]
first_to_go, last_to_go = aim["nothing"] - aim["4.11"], aim["the other five"] - aim["all six"]
claim("4.11 is missed more once the others have gone.", last_to_go - first_to_go, above=0.03)
claim(
    "Without all six, the induction score falls.",
    aim["all six"] / aim["control for all six"],
    below=0.8,
)

# %% [markdown]
# So GPT-2 has lesson 04's circuit, with spares, just as your roomier model did. Keep this in mind: **a head that is not missed may still be doing the work.** The reverse can
# happen too, and the next lesson will put these three groups to a stricter test.
#
# ## Hunt
#
# People also report heads for grammar, for brackets and for names. To test such a story we need sentences whose
# answer we know. `hunt` makes 80 for a role, from templates. In each, the last token is the query, and should read one
# earlier token, at a distance that varies. Filler words make the distance, so some sentences read oddly. In a word of several tokens, the answer is the last.

# %% tags=["varies"]
hunts = {role: hunt(gpt2, role, seed=SEED) for role in ROLES}  # about 20 seconds


def marked(text: str, answer: int) -> str:
    pieces = gpt2.pieces(gpt2.encode(text))
    pieces[answer] = f"⟦{pieces[answer]}⟧".replace("⟦ ", " ⟦")
    return "".join(pieces)


show.table(
    {
        role: {"the last token should read ⟦this⟧": marked(h.texts[0], h.answers[0])}
        for role, h in hunts.items()
    }
)

# %% [markdown]
# A head's **guess** is the position that it reads most, leaving out the sink. Now for the danger: among 144
# candidates, one will do well by luck. The cure is to choose the winner on half of the sentences, and to mark it on the
# other half, which is **held out**. Here the two halves even use different nouns and names.
#
# ### Exercise: held-out accuracy
#
# `guesses[i, c]` is candidate `c`'s guess for example `i`. The number of examples is even. `.float()` turns True and False into 1 and 0, so that you can average them.

# %% tags=["exercise"]
from course_utils.core import held_out_accuracy

# %% [markdown] tags=["hints"]
# - `(guesses == answers[:, None]).float()` is a table with a 1 for each right guess.
# - Average its first half down the rows, and take the `argmax`. Then average that one column over the second half.

# %% [markdown]
# A high mark could still have a dull cause, so we add two controls.
#
# - **Position only.** If the answer is usually two tokens back, a head that always looks two back will seem to know grammar.
#   So rules such as "2 back" and "position 3" enter the same contest.
# - **Query swapped.** We replace the last token with "and". If the head still finds the answer, it was not
#   responding to the verb, or the bracket, at all.

# %% [markdown] tags=["predict"]
# > **Predict.** Which roles will survive both? (About 20 seconds.)

# %% tags=["varies"]
results, winner = {}, {}
for role, found in hunts.items():
    winner[role], accuracy = held_out_accuracy(found.heads, found.answers)
    swapped = hunt(gpt2, role, seed=SEED, query=" and")
    results[role] = {
        "best head": names([divmod(int(winner[role]), 12)]),
        "held out": accuracy,
        "position only": held_out_accuracy(found.rules, found.answers)[1],
        "query swapped": (swapped.heads[40:, winner[role]] == found.answers[40:])
        .float()
        .mean(),
    }
show.table(results)

# %% tags=["varies"]
lead = {role: row["held out"] - row["position only"] for role, row in results.items()}
drop = {role: row["held out"] - row["query swapped"] for role, row in results.items()}
claim("Every role has a head that beats position alone.", min(lead.values()), above=0.1)
clear = [
    role for role in ROLES if role.split()[0] in ("bracket", "quote", "pronoun", "surname")
]
claim("Four roles depend on the query.", min(drop[role] for role in clear), above=0.45)
claim("The rare-word head does not.", drop["last word to a rare word"], below=0.25)
partly = min(
    results[role]["query swapped"] for role in ["verb to subject", "noun to adjective"]
)
claim("The two grammar heads often find their word with no verb or noun.", partly, above=0.2)

# %% [markdown]
# - **Brackets, quotes, pronouns and names hold up.** Each has a head that finds the answer, and mostly stops when the query changes.
# - **The two grammar roles half hold.** Those heads often go to the same word from "and". They may be drawn to a kind of word, such
#   as the first noun, more than to the *link* between two words.
# - **The rare-word head fails the swap.** It goes to the odd word from anywhere. That is fair enough for this role, but many of our rare words
#   are in several pieces, so it might be a head for split words. These sentences cannot tell.
#
# All of this is about short sentences from a few templates, and only about looking. No brackets are nested, and the subject is always
# the first noun. Nor have we ablated any of these heads.
# Browse the held-out sentences, and find one on which a winner is wrong.


# %% tags=["varies"]
def one_sentence(role: str, example: int) -> show.Picture:
    found, head = hunts[role], divmod(int(winner[role]), 12)
    tokens = gpt2.encode(found.texts[example])
    is_right = found.heads[example, winner[role]] == found.answers[example]
    return show.bars(
        zip(gpt2.pieces(tokens), gpt2.patterns(tokens)[head][-1]),
        f"Head {names([head])} {'finds' if is_right else 'misses'} the answer: {role}",
        x="weight from the last token",
        limit=1,
    )


show.explore(one_sentence, role=list(ROLES), example=show.slider(40, 79, 40))

# %% [markdown]
# ## And the rest?
#
# Let us be generous. A head has a role if any of its three scores is over 0.3, or if it gets over 70% of any hunt right.

# %% [markdown] tags=["predict"]
# > **Predict.** How many of the 144 are left with none?

# %% tags=["varies"]
by_score = torch.stack(list(scores.values())).amax(dim=0).flatten() > 0.3
marks = [(h.heads == h.answers[:, None]).float().mean(dim=0) for h in hunts.values()]
by_hunt = torch.stack(marks).amax(dim=0) > 0.7
counts = {
    "a high score": by_score.sum(),
    "a hunt only": (by_hunt & ~by_score).sum(),
    "no role that we tested": (~by_hunt & ~by_score).sum(),
}
show.bars(counts, "Most heads fit none of our ten roles", x="number of heads")

# %% tags=["varies"]
claim("Over half of the heads have no role.", counts["no role that we tested"], above=72)

# %% [markdown]
# The heads with names are the ones that get into papers, because they are the ones that can be described. Whether
# the others are idle is the next lesson's question.
#
# The atlas is yours to keep. In any notebook, `show.atlas(gpt2, "your text", scores={"mine": f})` adds a score of your own,
# where `f` takes `(pattern, tokens)` like the ones that you wrote.
#
# ## Check yourself

# %% [markdown] tags=["quiz"]
# **1.** You switch off one head, and the loss does not change. What have you learned?
# - [ ] The head does nothing
#   Head 4.11 passed this test, and it feeds the induction heads. Others covered for it.
# - [x] The model can do without it, on this text, while the other heads are there
#   Each of those conditions matters. Try other texts, and switch off similar heads together.
# - [ ] Its pattern must be all sink
#   Head 4.11 has the sharpest pattern in the model.

# %% [markdown] tags=["quiz"]
# **2.** The best of 144 heads finds the subject in 9 of your 10 sentences. What should you do next?
# - [ ] Report a subject head with 90% accuracy
#   That mark is the best of 144 tries, on the sentences that chose it. Some of it is luck.
# - [ ] Look for a head that gets all 10
#   More searching on the same sentences only finds more luck.
# - [x] Mark that one head on new sentences, beside a rule that uses position alone
#   New sentences remove the luck, and the rule shows whether the test needs grammar at all.

# %% [markdown] tags=["quiz"]
# **3.** In `red fox ran red fox`, which token does an induction head read from the last "fox"?
# - [ ] The first "fox"
#   That is a duplicate-token head. Copying "fox" would not help to predict what follows it.
# - [x] "ran"
#   It followed "fox" last time, so it is the best guess now.
# - [ ] The second "red"
#   That is a previous-token head.

# %% [markdown] tags=["takeaways"]
# ## Takeaways
#
# - Look for ideas, score to test them on every head, and ablate to learn whether they matter. Each step needs a control.
# - GPT-2 has previous-token, duplicate-token and induction heads, and spares of each.
# - Choose a head on some examples, and mark it on others.
# - Most heads fit no simple role. A pattern shows where a head looks, and not what matters.

# %% [markdown]
# ## Sources
#
# - Olsson et al., [In-context Learning and Induction Heads](https://arxiv.org/abs/2209.11895) (2022).
# - Wang et al., [Interpretability in the Wild](https://arxiv.org/abs/2211.00593) (2022), for a whole circuit in this same model.
# - Clark et al., [What Does BERT Look at?](https://aclanthology.org/W19-4828/) (2019), for heads that follow grammar, in another model.
# - Jain and Wallace, [Attention is not Explanation](https://aclanthology.org/N19-1357/) (2019).

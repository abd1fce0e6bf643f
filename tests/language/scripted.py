"""Hand-written language models whose logits a test decides, and chat templates in the styles of published ones."""

import dataclasses

import torch
from language.tiny import VOCABULARY, byte_tokenizer
from torch import nn
from torch.export import Dim

import edgeling
from edgeling import Example
from edgeling.format.language import KEY, Language
from edgeling.format.tables import decode
from edgeling.models.language.carried import ProgramShape, carried_data
from edgeling.models.language.vocabulary import Vocabulary

SPECIAL_TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}
CHUNK = 16
ANSWER = "<think>ab</think>XY"

WITH_DEFAULT_SYSTEM = """
{%- if messages[0].role != 'system' %}{{ '<s>system\\nBe kind.</s>\\n' }}{% endif %}
{%- for message in messages %}{{ '<s>' + message.role + '\\n' + message.content + '</s>\\n' }}{% endfor %}
{%- if add_generation_prompt %}{{ '<s>assistant\\n' }}{% endif %}"""

# In the style of Qwen3: it has tools, drops the thoughts of earlier turns, and can close the thinking in advance.
THINKING = """
{%- if tools %}{{ '<s>tools\\n' + tools | tojson + '</s>\\n' }}{% endif %}
{%- set newest = namespace(question=0) %}
{%- for message in messages %}
  {%- set is_result = message.role == 'user' and message.content.startswith('<result>')
      and message.content.endswith('</result>') %}
  {%- if message.role == 'user' and not is_result %}{% set newest.question = loop.index0 %}{% endif %}
{%- endfor %}
{%- for message in messages %}
  {%- set words = message.content or '' %}
  {%- if message.role == 'assistant' and '</think>' in words %}
    {%- set words = words.split('</think>')[-1].lstrip('\\n') %}
  {%- endif %}
  {%- if message.role == 'assistant' and loop.index0 > newest.question %}
    {%- set words = '<think></think>' + words %}
  {%- endif %}
  {{- '<s>' + message.role + '\\n' + words }}
  {%- for call in message.tool_calls or [] %}{{ '<call>' + call.function | tojson + '</call>' }}{% endfor %}
  {{- '</s>\\n' }}
{%- endfor %}
{{- '<s>assistant\\n' }}
{%- if enable_thinking is defined and enable_thinking is false %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"""


class Bigram(nn.Module):
    """Each token has its own row of logits."""

    def __init__(self, table):
        super().__init__()
        self.table = nn.Parameter(table)

    def forward(self, tokens, start):
        return self.table[tokens[:, -1] + 0 * start]


class Recurrent(nn.Module):
    """Its state is a sum over the text, so a token that is fed twice, or not at all, changes every later one."""

    def __init__(self):
        super().__init__()
        self.table = nn.Parameter(random_table())
        self.register_buffer("total", torch.zeros(1, dtype=torch.int64))

    def forward(self, tokens, start):
        positions = start + torch.arange(1, tokens.shape[1] + 1)
        self.total.copy_(self.total * (start > 0) + (tokens * positions).sum(1))
        return self.table[self.total % VOCABULARY]


def random_table():
    return torch.randn(VOCABULARY, VOCABULARY, generator=torch.Generator().manual_seed(0)) * 2


def thinking_tokenizer():
    tokenizer = byte_tokenizer()
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def saying(tokens):
    """A table by which any other token is followed by these, which all differ, and then by the first again."""
    assert len(set(tokens)) == len(tokens)
    table = torch.zeros(VOCABULARY, VOCABULARY)
    table[:, tokens[0]] = 1
    table[tokens[:-1], tokens[1:]] = 2
    return table


def named_data(shape, tokenizer=None, template="", /, **changes):
    data = carried_data(shape, tokenizer and Vocabulary(tokenizer, (1,), template, SPECIAL_TOKENS), None)
    return data | dataclasses.replace(decode(Language, data[KEY]), **changes).named_data()


def export(module, tokenizer=None, template="", /, context=400, **changes):
    """The file's bytes. `changes` are to its record."""
    shape = ProgramShape(context, VOCABULARY, appends_only=isinstance(module, Recurrent))
    program = edgeling.export(
        module.eval(),
        (torch.zeros(1, 2, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)),
        dynamic_shapes={"tokens": {1: Dim("length", min=1, max=CHUNK)}, "start": None},
        named_data=named_data(shape, tokenizer, template, **changes),
    )
    return bytes(program.buffer)


def thinking_model(**changes):
    """It gives ANSWER to everything."""
    tokenizer = thinking_tokenizer()
    table = saying([*tokenizer.encode(ANSWER, add_special_tokens=False).ids, tokenizer.token_to_id("</s>")])
    return export(Bigram(table), tokenizer, THINKING, context=200, **changes)


class Translator(nn.Module):
    """An encoder-decoder model. Each token's logits depend on the whole source, and on the whole answer so far."""

    SOURCE_CONTEXT, CONTEXT, START = 30, 20, (1, 0)

    def __init__(self, table):
        super().__init__()
        self.table = nn.Parameter(table)
        self.register_buffer("source_total", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("answer", torch.zeros(self.CONTEXT, dtype=torch.int64))

    def forward(self, tokens):
        return (tokens * torch.arange(1, tokens.shape[1] + 1)).sum(1)

    def encode(self, tokens):
        self.source_total.copy_(self(tokens))
        return self.source_total.clone()

    def decode(self, tokens, start):
        self.answer.index_copy_(0, start + torch.arange(tokens.shape[1]), tokens[0])
        so_far = self.answer * (torch.arange(self.CONTEXT) < start + tokens.shape[1])
        return self.table[(self.source_total + so_far.sum()) % len(self.table)]


def export_translator(module, tokenizer):
    tokens, start = torch.zeros(1, 2, dtype=torch.int64), torch.zeros(1, dtype=torch.int64)
    source = Example((tokens,), {}, ({1: Dim("source", min=1, max=module.SOURCE_CONTEXT)},))
    answer = Example((tokens, start), {}, ({1: Dim("length", min=1, max=CHUNK)}, None))
    shape = ProgramShape(module.CONTEXT, VOCABULARY, source_context=module.SOURCE_CONTEXT, decoder_start=module.START)
    methods = {"encode": source, "decode": answer}
    return bytes(
        edgeling.export(module.eval(), source, methods=methods, named_data=named_data(shape, tokenizer)).buffer
    )

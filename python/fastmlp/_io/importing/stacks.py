"""Turns a trace into one of our stacks, if it is one."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import takewhile

from fastmlp._base.types import Floats
from fastmlp._engine.parts import Part, residual_block
from fastmlp._io.importing.recognition import Match, Response, embedding, sample_rows
from fastmlp._io.importing.steps import NO_SUCH_LAYER, Step, Trace
from fastmlp._layers import Activation, Dense, LayerNorm

Segment = list[Step]  # steps that depend on what came before them through one step alone


def as_stack(trace: Trace) -> Match:
    start, reader = trace.steps[0], _Reader(trace)
    for step in trace.between(start, trace.output):
        if step.refusal:
            raise step.error(step.refusal)
    return Match(reader.stack(start, trace.output), reader.conversion)


def append(parts: list[Part], part: Part) -> None:
    """An activation becomes that of a dense layer before it."""
    match parts[-1].layer if parts else None, part.layer:
        case Dense(activation="linear") as dense, Activation(name=name):
            parts[-1] = parts[-1]._replace(layer=replace(dense, activation=name))
        case _:
            parts.append(part)


def _segments(start: Step, steps: Sequence[Step]) -> list[Segment]:
    last_use = {x: i for i, step in enumerate(steps) for x in step.inputs}
    segments, begin, needed_until = [], 0, last_use.get(start, 0)
    for i, step in enumerate(steps):
        if needed_until <= i:
            segments.append(list(steps[begin : i + 1]))
            begin = i + 1
        needed_until = max(needed_until, last_use.get(step, i))
    return segments


def _is_formula(segment: Segment) -> bool:
    return all(step.compute for step in segment)


class _Reader:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self.conversion: Callable[[Floats], Floats] | None = None

    def stack(self, start: Step, end: Step) -> list[Part]:
        segments, parts = _segments(start, self._trace.between(start, end)), list[Part]()
        while segments:
            count = self._read_some(start, segments, parts)
            start, segments = segments[count - 1][-1], segments[count:]
        return parts

    def _read_some(self, start: Step, segments: list[Segment], parts: list[Part]) -> int:
        """Adds the parts for the first few segments, and says how many those were."""
        lookups = [i for i, steps in enumerate(segments) if any(s.table is not None for s in steps)]
        if lookups:
            steps = self._trace.between(self._trace.steps[0], segments[lookups[-1]][-1])
            parts.append(embedding(self._trace, steps))
            return lookups[-1] + 1
        if count := self._read_formulas(start, list(takewhile(_is_formula, segments)), parts):
            return count
        *inner, last = segments[0]
        if last.part and not inner:
            append(parts, last.part)
        elif last.is_sum and start in last.inputs:
            branch = last.inputs[last.inputs[0] is start]
            parts.append(residual_block(self.stack(start, branch)))
        elif _is_formula(segments[0]):
            raise last.error(NO_SUCH_LAYER)
        else:
            raise last.error("branches can only join as a skip connection, x + layers(x)")
        return 1

    def _read_formulas(self, start: Step, segments: list[Segment], parts: list[Part]) -> int:
        """The longest run of them that is one of our layers."""
        if not segments:
            return 0
        X, steps = sample_rows(start.width), [step for segment in segments for step in segment]
        cells = self._trace.evaluate(steps, {start: X})

        def response(count: int) -> Response:
            end = segments[count - 1][-1]
            return Response(steps[: steps.index(end) + 1], X, cells[end])

        match parts[-1] if parts else None:
            case Part(Dense(activation="linear", bias=False) as dense, tensors) if (
                bias := response(1).shift()
            ) is not None:
                parts[-1] = Part(replace(dense, bias=True), tensors | {"bias": bias})
                return 1
        for count in range(len(segments), 0, -1):
            is_last = segments[count - 1][-1] is self._trace.output
            if found := response(count).match(start is self._trace.steps[0], is_last):
                for part in found.parts:
                    append(parts, part)
                if not any(isinstance(part.layer, LayerNorm) for part in found.parts):
                    self._trace.notices.extend(
                        f"{step.place} learns, and its copy is constant"
                        for segment in segments[:count]
                        for step in segment
                        if step.learns
                    )
                self.conversion = found.conversion
                return count
        return 0

"""At which steps things happen. Nothing here depends on the clock, the ranks or the total steps."""

from ptmpi.engine.settings import Settings

_TUNING_SHARE = 0.8  # of burn-in; the rest lets the replicas settle on the final ladder
_FIRST_ROUND_EXCHANGES = 2


def next_multiple(step: int, period: int, origin: int = 0) -> int:
    """The first of origin + period, origin + 2 period, ... that lies beyond `step`."""
    return origin + (max(step - origin, 0) // period + 1) * period


class Schedule:
    def __init__(self, settings: Settings, longest_silence: int, chunk_draws: int) -> None:
        self.settings = settings
        self._chunk_steps = chunk_draws * settings.thin
        self._longest_silence = longest_silence
        exchanges = int(settings.burn_in * _TUNING_SHARE) // settings.exchange_every
        halved = (exchanges >> k for k in range(exchanges.bit_length()))
        self.tuning_steps = {
            n * settings.exchange_every for n in halved if n >= _FIRST_ROUND_EXCHANGES
        }

    def next_meeting(self, step: int) -> int:
        """The next step at which all ranks talk: an exchange, a round, a full chunk or the end."""
        settings = self.settings
        return min(
            next_multiple(step, settings.exchange_every),
            self._next_periodic_round(step),
            next_multiple(step, self._chunk_steps, settings.burn_in),
            settings.burn_in if step < settings.burn_in else settings.steps,
            step + self._longest_silence,
            settings.steps,
        )

    def _next_periodic_round(self, step: int) -> int:
        """They are counted from the end of burn-in, both ways, so that later ones cut equal batches."""
        every, burn_in = self.settings.round_every, self.settings.burn_in
        return step + 1 + (burn_in - step - 1) % every if every else self.settings.steps + 1

    def is_round(self, step: int) -> bool:
        special = step in self.tuning_steps or step == self.settings.burn_in
        return special or step == self._next_periodic_round(step - 1)

    def fills_chunk(self, step: int) -> bool:
        return step == next_multiple(step - 1, self._chunk_steps, self.settings.burn_in)

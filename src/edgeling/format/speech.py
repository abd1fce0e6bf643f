"""The part of a task's record that is Whisper's. native/tasks/speech/speech_record.h explains the fields."""

from dataclasses import dataclass

from .tables import Float64, Int32

UNKNOWN_LANGUAGE = -1


@dataclass(frozen=True)
class MelSteps:
    rate: Int32 = 0
    frame_length: Int32 = 0
    hop: Int32 = 0
    bands: Int32 = 0
    window_frames: Int32 = 0
    filters: tuple[Float64, ...] = ()

    @property
    def window_seconds(self) -> float:
        return self.window_frames * self.hop / max(self.rate, 1)


@dataclass(frozen=True)
class SpeechSteps:
    mel: MelSteps | None = None
    frames_per_timestamp: Int32 = 0
    context: Int32 = 0
    vocabulary: Int32 = 0
    start_token: Int32 = 0
    end_token: Int32 = 0
    first_timestamp: Int32 = 0
    latest_start: Int32 = 0
    suppressed: tuple[Int32, ...] = ()
    suppressed_at_start: tuple[Int32, ...] = ()
    language_tokens: tuple[Int32, ...] = ()
    spellings: str = ""
    spelled_languages: tuple[Int32, ...] = ()
    usual_language: Int32 = 0
    usual_task_token: Int32 = 0
    translate_token: Int32 = 0

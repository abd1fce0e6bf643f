"""Qualcomm's compiler, as a program of its own, since it can hang or crash. It imports nothing of Edgeling.

Its arguments are the model's path, the result's path, and then the provider's options as KEY=VALUE.
"""

import os
import sys

_WARNINGS = 2


def main(source: str, result: str, *settings: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime
    import onnxruntime_qnn as qnn

    onnxruntime.disable_telemetry_events()
    onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _WARNINGS, 1
    # ONNX Runtime's own passes would move quantization, and quantize what the recipe leaves in float.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    for key, value in (("ep.context_enable", "1"), ("ep.context_embed_mode", "1"), ("ep.context_file_path", result)):
        options.add_session_config_entry(key, value)
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == qnn.EP_NAME]
    provider = dict(setting.split("=", 1) for setting in settings)
    provider |= {"backend_path": qnn.get_qnn_htp_path(), "offload_graph_io_quantization": "0"}
    options.add_provider_for_devices(devices, provider)
    onnxruntime.InferenceSession(source, options, enable_fallback=False)


if __name__ == "__main__":
    main(*sys.argv[1:])

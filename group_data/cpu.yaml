services:
  chat:
    model: {hub: HuggingFaceTB/SmolLM2-135M-Instruct}
    gpus: none
    args:
      max-model-len: 2048
    env:
      VLLM_CPU_KVCACHE_SPACE: 2

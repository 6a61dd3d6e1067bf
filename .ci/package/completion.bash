source <(tarn completion bash)

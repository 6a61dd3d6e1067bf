tarn completion fish | source

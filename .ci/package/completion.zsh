#compdef tarn
source <(tarn completion zsh) && _tarn "$@"

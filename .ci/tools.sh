# Installs the real programs that the live tests drive, and puts them on PATH. Source this file.
# Needs micromamba, and for Chromium a Debian-like system.

tools=${TURNFOLD_TOOLS:-$HOME/.cache/turnfold-tools}

# Each set of packages gets a folder named for it, so a changed pin installs afresh.
install_once() {
  local how=$1 bin=$2
  shift 2
  local folder
  folder=$tools/$how-$(printf '%s' "$*" | cksum | cut -d' ' -f1)
  if [ ! -e "$folder/.installed" ]; then
    rm -rf "$folder"
    case $how in
      conda) micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@" ;;
      npm) npm install --silent --no-audit --no-fund --ignore-scripts --prefix "$folder" "$@" ;;
    esac && touch "$folder/.installed"
  fi
  PATH=$folder/$bin:$PATH
}

install_once conda bin 'llama.cpp=9222=cpu*'
install_once conda bin nvim=0.12.2 go-nocgo=1.26.3
install_once conda bin stylua=2.5.2 lua-language-server=3.17.1
install_once conda bin code-server=4.114.0 # brings Node 22, which pi needs
install_once npm node_modules/.bin @earendil-works/pi-coding-agent@1.11.0 @openai/codex@0.177.4
install_once npm "node_modules/opencode-linux-$(node -p process.arch)/bin" opencode-ai@1.19.5
# Both versions of OpenCode are named opencode, so the second goes by its other name alone.
opencode2=@opencode/cli-linux-$(node -p process.arch)
install_once npm . "$opencode2@2.2.5"
ln -sf "node_modules/$opencode2/bin/opencode" "${PATH%%:*}/opencode2"
install_once npm "node_modules/@anthropic-ai/claude-code-linux-$(node -p process.arch)" @anthropic-ai/claude-code@2.1.358
install_once npm node_modules/.bin @google/gemini-cli@0.72.0

if ! command -v chromium >/dev/null; then
  apt-get update -qq
  apt-get install -qq --yes --no-install-recommends chromium fonts-dejavu-core >/dev/null
fi
export PATH

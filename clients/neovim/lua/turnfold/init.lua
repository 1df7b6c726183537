-- Shows what turnfold saves in the current project, whichever process runs the agent.

local Sidecar = require("turnfold.sidecar")

local M = {}

---@type turnfold.Sidecar?
local sidecar

local function announce()
  vim.cmd.redrawstatus({ bang = true })
  vim.api.nvim_exec_autocmds("User", { pattern = "TurnfoldStatus", modeline = false })
end

local function watch(cmd)
  if sidecar then
    sidecar:close()
  end
  sidecar = Sidecar.start(cmd, vim.fn.getcwd(), announce)
end

local function set_model(model)
  local shown = (M.status() or { sessions = {} }).sessions[1]
  local params = { model = model, sessionId = shown and shown.sessionId }
  assert(sidecar):request("setCompressionModel", params, function(result)
    Sidecar.tell(("the compression model is %s (%s settings)"):format(model, result.scope))
    if result.notice then
      Sidecar.tell(result.notice, vim.log.levels.WARN)
    end
  end)
end

local function set_paused(paused)
  assert(sidecar):request("setPaused", { paused = paused }, function()
    Sidecar.tell(paused and "folding is paused" or "folding goes on")
  end)
end

local function pick_model()
  assert(sidecar):request("listModels", {}, function(result)
    local choices = { "off" }
    for _, model in ipairs(result.models) do
      table.insert(choices, model.id)
    end
    vim.ui.select(choices, { prompt = "Compression model" }, function(choice)
      if choice then
        set_model(choice)
      end
    end)
  end)
end

---Starts watching the project of the current directory, and defines the commands.
---@param options? { cmd?: string[] }
function M.setup(options)
  local cmd = options and options.cmd or { "turnfold", "serve" }
  watch(cmd)

  vim.api.nvim_create_autocmd("DirChanged", {
    group = vim.api.nvim_create_augroup("turnfold", {}),
    callback = function()
      if sidecar and sidecar.root ~= vim.fn.getcwd() and vim.fn.executable(cmd[1]) == 1 then
        watch(cmd)
      end
    end,
  })

  vim.api.nvim_create_user_command("TurnfoldModel", function(command)
    if command.args == "" then
      pick_model()
    else
      set_model(command.args)
    end
  end, { nargs = "?", desc = "Choose turnfold's compression model" })

  vim.api.nvim_create_user_command("TurnfoldPause", function()
    set_paused(true)
  end, { desc = "Pause folding in this project and those below it" })

  vim.api.nvim_create_user_command("TurnfoldResume", function()
    set_paused(false)
  end, { desc = "Resume folding in this project and those below it" })
end

---The whole status, as the protocol defines it; nil while no sidecar is running.
---@return table?
function M.status()
  return sidecar and sidecar.status
end

local function after(text)
  return text and " · " .. text:gsub("`", "") or ""
end

---Plain text for a status line, such as `compress: 3 spans, 12.4k saved · $0.42 saved`. Never waits.
---@return string
function M.statusline()
  local status = M.status()
  if not status then
    return sidecar and sidecar.stopped and "compress: stopped" or ""
  end
  local mark = status.warning and " (!)" or status.compress.working and " …" or ""
  return status.text .. mark .. after(status.detail) .. after(status.reasoningZip.footer)
end

return M

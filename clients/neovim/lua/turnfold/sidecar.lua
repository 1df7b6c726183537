-- Keeps one watching `turnfold serve` running, on Neovim's own RPC client.

local FIRST_RETRY_MS, LONGEST_RETRY_MS = 500, 60000

---@class turnfold.Sidecar
---@field root string
---@field status? table The latest `statusChanged`.
---@field stopped? string Why no process is running.
---@field private cmd string[]
---@field private on_change fun()
---@field private retry_ms integer
---@field private rpc? vim.lsp.rpc.PublicClient
---@field private is_closed? boolean
local Sidecar = {}
Sidecar.__index = Sidecar

---Shows the user a message, with quotes where it marks code with backticks.
---@param text string
---@param level? integer
function Sidecar.tell(text, level)
  vim.notify("turnfold: " .. text:gsub("`(.-)`", "“%1”"):gsub("`", ""), level)
end
local tell = Sidecar.tell

---@param cmd string[]
---@param root string
---@param on_change fun()
function Sidecar.start(cmd, root, on_change)
  local self = { cmd = cmd, root = root, on_change = on_change, retry_ms = FIRST_RETRY_MS }
  setmetatable(self, Sidecar):spawn()
  return self
end

---Errors are shown to the user, and `on_result` is then not called.
---@param on_result fun(result: table)
function Sidecar:request(method, params, on_result)
  if not self.rpc then
    return tell(self.stopped, vim.log.levels.ERROR)
  end
  self.rpc.request(method, params, function(failure, result)
    if failure then
      return tell(failure.message, vim.log.levels.ERROR)
    end
    on_result(result)
  end)
end

function Sidecar:close()
  self.is_closed = true
  if self.rpc then
    self.rpc.terminate()
  end
end

---@package
function Sidecar:spawn()
  if vim.fn.executable(self.cmd[1]) == 0 then
    self.stopped = self.cmd[1] .. " was not found. In a clone of turnfold, run `uv tool install .`"
    return tell(self.stopped, vim.log.levels.WARN)
  end
  local started = vim.uv.now()
  ---@diagnostic disable-next-line: missing-fields
  local rpc = vim.lsp.rpc.start(self.cmd, {
    notification = function(method, params)
      self:notified(method, params)
    end,
    on_exit = vim.schedule_wrap(function()
      self:exited(vim.uv.now() - started)
    end),
  }, { cwd = vim.uv.os_homedir() }) -- `python -m` would import from the project
  self.rpc = rpc
  self:request("initialize", {
    processId = vim.uv.os_getpid(),
    rootUri = vim.uri_from_fname(self.root),
    initializationOptions = { watch = true },
  }, function()
    rpc.notify("initialized", {})
  end)
end

---@private
function Sidecar:notified(method, params)
  if method == "statusChanged" then
    self.status, self.stopped = params, nil
    self.on_change()
  elseif method == "window/showMessage" and params.type <= vim.lsp.protocol.MessageType.Warning then
    tell(params.message, vim.log.levels.WARN)
  end
end

---@private
function Sidecar:exited(lifetime_ms)
  self.rpc, self.status = nil, nil
  self.stopped = "the sidecar has stopped. Its output is in " .. vim.lsp.log.get_filename()
  self.on_change()
  local delay = lifetime_ms > LONGEST_RETRY_MS and FIRST_RETRY_MS or self.retry_ms
  self.retry_ms = math.min(2 * delay, LONGEST_RETRY_MS)
  vim.defer_fn(function()
    if not self.is_closed then
      self:spawn()
    end
  end, delay)
end

return Sidecar

import { Server } from "node:http";

// Portkey has no setting for its address, and would listen on every interface.
const { listen } = Server.prototype;
Server.prototype.listen = function (_port, _host, onListening) {
  return listen.call(this, Number(process.env.PORT), "127.0.0.1", onListening);
};

await import("@portkey-ai/gateway/build/start-server.js");

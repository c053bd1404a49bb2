import type { Process, Rig } from "./rig.ts";

/** One process, with no master, so that its pid accounts for all its work. `http` goes in the http block. */
export function startNginx(rig: Rig, core: string, http: string): Process {
  const dir = rig.folder("nginx");
  const temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(
    (use) => `${use}_temp_path ${dir}/${use};`,
  );
  const config = `
daemon off;
master_process off;
pid ${dir}/pid;
error_log stderr crit;
events { worker_connections 8192; }
http {
  access_log off;
  keepalive_requests 1000000000;
  keepalive_timeout 600s;
  ${temporary.join("\n  ")}
  ${http}
}`;
  return rig.start(core, ["nginx", "-p", dir, "-c", rig.file("nginx.conf", config)]);
}

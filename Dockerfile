FROM node:26-slim AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --ignore-scripts
COPY tsconfig.json ./
COPY scripts scripts
COPY policies policies
COPY gateway gateway
RUN npm run build

FROM node:26-slim
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
RUN npm ci --omit=dev --ignore-scripts && npm cache clean --force
COPY --from=build /app/dist dist
COPY page page
COPY policies/examples policies/examples
COPY gateway/demo/upstream.yaml gateway/demo/
RUN chmod +x dist/spendgate.js \
  && ln -s /app/dist/spendgate.js /usr/local/bin/spendgate \
  && install -d -o node -g node -m 700 /data

# There is no default store: replicas that each counted alone would multiply every cap.
ENV NODE_ENV=production \
  SPENDGATE_LISTEN=0.0.0.0:8080 \
  SPENDGATE_ADMIN=0.0.0.0:9464 \
  SPENDGATE_REQUIRE_STORE=1
USER 1000:1000
EXPOSE 8080 9464
HEALTHCHECK --interval=10s --timeout=3s --start-period=10s CMD ["node", "-e", \
  "fetch(`http://127.0.0.1:${process.env.SPENDGATE_ADMIN.split(':').pop()}/healthz`).then((reply) => process.exit(reply.ok ? 0 : 1))"]
ENTRYPOINT ["spendgate"]
CMD ["serve", "/etc/spendgate/app.yaml"]

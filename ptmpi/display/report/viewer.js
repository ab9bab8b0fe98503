const canvas = document.getElementById("view");
const choice = document.getElementById("orbit");
const scene = JSON.parse(canvas.dataset.scene);
const pen = canvas.getContext("2d");
let yaw = -0.4, pitch = 0.35;

function place([x, y, z]) {
  const across = x * Math.cos(yaw) - y * Math.sin(yaw);
  const away = x * Math.sin(yaw) + y * Math.cos(yaw);
  const up = z * Math.cos(pitch) + away * Math.sin(pitch);
  const size = 0.62 * Math.min(canvas.width, canvas.height);
  return [canvas.width / 2 + size * across, canvas.height / 2 - size * up];
}

function line(points, colour, width) {
  pen.beginPath();
  for (const point of points) pen.lineTo(...place(point));
  Object.assign(pen, { strokeStyle: colour, lineWidth: width * devicePixelRatio });
  pen.stroke();
}

function draw() {
  canvas.width = canvas.clientWidth * devicePixelRatio;
  canvas.height = canvas.clientHeight * devicePixelRatio;
  pen.fillStyle = "#b8bec5";
  for (const point of scene.backdrop) pen.fillRect(...place(point), devicePixelRatio, devicePixelRatio);
  Object.assign(pen, { fillStyle: "#1f2328", font: `${14 * devicePixelRatio}px sans-serif` });
  const corner = [-0.5, -0.5, -0.5];
  scene.axes.forEach((name, axis) => {
    const tip = corner.map((value, i) => (i === axis ? 0.5 : value));
    line([corner, tip], "#57606a", 1);
    pen.fillText(" " + name, ...place(tip));
  });
  const all = choice.value === "all";
  scene.orbits.forEach((orbit, i) => {
    if (all || i === Number(choice.value)) line(orbit, `hsl(${210 + 137 * i} 70% 42%)`, all ? 0.7 : 2);
  });
}

function turn(right, down) {
  yaw += right / 150;
  pitch += down / 150;
  draw();
}

scene.labels.forEach((label, i) => choice.add(new Option(label, i)));
choice.add(new Option(`all ${scene.labels.length}`, "all"));
choice.onchange = window.onresize = draw;
let held = null;
canvas.onpointerdown = (event) => canvas.setPointerCapture((held = event).pointerId);
canvas.onlostpointercapture = () => (held = null);
canvas.onpointermove = (event) => {
  if (held) turn(event.clientX - held.clientX, event.clientY - held.clientY);
  held &&= event;
};
canvas.onkeydown = (event) => {
  const way = { ArrowLeft: [-15, 0], ArrowRight: [15, 0], ArrowUp: [0, -15], ArrowDown: [0, 15] }[event.key];
  if (way) event.preventDefault(), turn(...way);
};
draw();

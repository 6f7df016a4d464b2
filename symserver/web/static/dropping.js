// Lets files be dropped anywhere. The browser would otherwise leave the page to open them.

export function onDroppedFiles(accept) {
  const handle = (type, files) => {
    document.body.classList.toggle("dropping", type === "dragover");
    if (type === "drop" && files.length) accept(files);
  };
  for (const type of ["dragover", "dragleave", "drop"]) {
    addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      handle(type, [...event.dataTransfer.files]);
    });
  }
  // A flame graph's iframe gets these events in place of the page, and its script passes them on.
  addEventListener("message", ({ source, data }) => {
    if (!source || source !== document.querySelector("iframe")?.contentWindow) return;
    // Chromium lets only the iframe upload a file that was dropped on it, unless it is wrapped.
    const wrapped = (file) => new File([file], file.name, { lastModified: file.lastModified });
    handle(data.type, data.files.map(wrapped));
  });
}
